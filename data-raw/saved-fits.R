# Writes tests/testthat/saved/format-N.rds, where N is the installed package's format: one fit of
# every model and family, with its predictions. Run it from the top of the repository, once for each
# format. The fixture of a released format is never rewritten.
library(metatrees)
helpers <- new.env(parent = asNamespace("metatrees"))
sys.source("tests/testthat/helper-fits.R", helpers)
data <- helpers$simulate_mixed_data(40)
newdata <- helpers$simulate_mixed_data(3, seed = 2)

fit_conjugate <- function(prior, formula) update_posterior(prior, data, formula)
models <- list(
  niw = fit_conjugate(niw(0, 1, 4, diag(2)), cbind(y, z) ~ 1),
  niw_lm = fit_conjugate(niw_lm(0, 1, 4, 1), cbind(y, z) ~ a + f),
  normal_gamma = fit_conjugate(normal_gamma(0, 1, 2, 1), y ~ 1),
  normal_gamma_lm = fit_conjugate(normal_gamma_lm(0, 1, 2, 1), y ~ log(a) + f),
  beta_bernoulli = fit_conjugate(beta_bernoulli(1, 1), flag ~ 1),
  dirichlet_categorical = fit_conjugate(dirichlet_categorical(1), class ~ 1),
  gamma_poisson = fit_conjugate(gamma_poisson(1, 1), count ~ offset(log(a))),
  gamma_exponential = fit_conjugate(gamma_exponential(1, 1), duration ~ 1),
  supplied = metatree(y ~ a + f, data, structures = list(tree_split("a", 0.5)), seed = 1)
)

# Few draws and trees keep the fixture small.
fit_functions <- list(
  metatree = function(...) metatree(..., control = mcmc_control(15, 3, 2), seed = 1),
  metaforest = function(...) metaforest(..., trees = 5, seed = 1)
)
point_mass_formulas <- list(
  zero_inflated = pmax(y, 0) ~ a + b + f,
  rating = pmin(pmax(round(y), 0), 2) ~ a + b + f
)
for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]
  for (family in helpers$list_supported_families(model_name)) {
    models[[paste0(model_name, "_", family)]] <- helpers$fit_family(fit_function, family, data)
  }
  for (name in names(point_mass_formulas)) {
    fit <- fit_function(point_mass_formulas[[name]], helpers$simulate_mixed_data(60))
    models[[paste0(model_name, "_", name)]] <- fit
  }
}
# The neural network is a base learner only from 200 rows.
network_data <- helpers$simulate_mixed_data(200)
models$metaforest_network <- fit_functions$metaforest(flag ~ a + b + f, network_data)
path <- posterior_path(normal_gamma(0, 1, 2, 1), data$y)

saveRDS(
  list(
    models = models,
    newdata = newdata,
    answers = lapply(models, helpers$summarise_predictions, newdata),
    predictive = predictive(models$metaforest_linear, newdata),
    path = path,
    path_mean = path[[3]]$mean
  ),
  paste0("tests/testthat/saved/format-", models$supplied$format, ".rds"),
  compress = "xz"
)
