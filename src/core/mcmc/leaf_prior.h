// Chooses the prior of Gaussian leaves by empirical Bayes: a coordinate search over a grid of
// priors for the highest mean log evidence of some pilot trees.
#ifndef METATREES_MCMC_LEAF_PRIOR_H
#define METATREES_MCMC_LEAF_PRIOR_H
#include "tree/structures.h"

namespace metatrees {

struct GaussianPrior {
  // The arguments of make_gaussian_family().
  Doubles mean;
  Doubles precision;
  double df = 0;
  Doubles scale;

  std::vector<int> grid_position;
  double log_evidence = 0;  // 0 if there was no search.
};

// The records of `data` hold standardised regressors, of which the first is an intercept, and
// outcomes with the given means and standard deviations. The search starts at `grid_position`, or
// at a default if that is empty. It is skipped if `pilot_trees` is empty or there are fewer than 10
// rows. `split_prob` is as for TreeEvidence.
GaussianPrior tune_gaussian_prior(const TreeTrainingData& data, Index regressor_count,
                                  const Doubles& outcome_means, const Doubles& outcome_sds,
                                  const std::vector<TreeStructures>& pilot_trees, double split_prob,
                                  std::vector<int> grid_position, const Runtime& runtime);

}  // namespace metatrees
#endif
