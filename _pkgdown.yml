template:
  bootstrap: 5

reference:
  - title: Trees and forests
    contents: [metaforest, metatree, tree_prior, mcmc_control, summary.metatree, held_out]
  - title: Predictions
    contents:
      [predictive, predictive-verbs, hd_region, assess, conditional, predict.metatrees_fit,
       fitted.metatrees_fit, simulate.metatrees_fit, totals, predictive-arithmetic]
  - title: Survival
    contents: [survival_at, assess_survival]
  - title: Reading a fit
    contents: [map_tree, feature_importance, average_effect, partial_dependence, contributions]
  - title: New data, given structures and the prior
    contents: [update_posterior.metatree, tree_split, structure_weights, simulate.tree_prior]
  - title: Conjugate models
    contents:
      [niw, beta_bernoulli, gamma_poisson, update_posterior, merge_posteriors, posterior_path,
       marginal, rmvstudent]
  - title: Plots
    contents: [plot-predictive, plot-models, plot-effects, plot-contributions, autoplot.map_tree]
  - title: Other packages
    contents: [tidiers, draws, loo.metatree, as_distribution, as.party.metatree, meta_forest]
  - title: Data, limits and clusters
    contents: [diabetes, metatrees-limits, metatrees-cluster]
