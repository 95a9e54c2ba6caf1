// Out-of-fold predictions of the base learners, under either kind of ResamplingPlan.
#ifndef METATREES_STACKING_OUT_OF_FOLD_H
#define METATREES_STACKING_OUT_OF_FOLD_H
#include "stacking/base_learner_fits.h"

namespace metatrees {

// For each row, whether it is among at most `max_count` random validation rows of `folds`.
std::vector<int> draw_stacking_sample(Span<const Fold> folds, Index row_count, Index max_count,
                                      uint64_t seed);

// Under a shared plan: the predictions that the learners made as they cross-validated themselves.
// Moves the components out of `training`.
std::vector<OutOfFoldRow> collect_shared_predictions(const Dataset& data,
                                                     Span<const int> in_stacking_sample,
                                                     BaseLearnerTraining& training);

// Under a shared plan: adds to each of `rows` the random intercepts from the rows of the other
// folds.
void add_cross_fitted_intercepts(const Dataset& data, const Likelihood& likelihood,
                                 const BaseLearnerTraining& training, Span<const Fold> folds,
                                 Span<OutOfFoldRow> rows, Runtime& runtime);

// The likelihood and the learners of one fold of a nested plan.
struct FoldModel {
  std::unique_ptr<Likelihood> likelihood;
  BaseLearnerFits fits;

  void serialize(Archive& archive) {
    archive.field("likelihood", *likelihood);
    archive.field("fits", fits);
  }
};

// Fits the training rows of fold `index` of `task`, and reads no validation response. `configured`
// is the likelihood before any fit, and `tree_count` is that of the fit to all rows.
FoldModel fit_fold_model(const Dataset& data, const Likelihood& configured,
                         const BaseLearnerTask& task, Index index, Index tree_count,
                         Runtime& runtime);

// Under a nested plan: predicts each fold's validation rows from `get_fold_model(index)`, on the
// score scale of `final_likelihood`.
std::vector<OutOfFoldRow> predict_nested_folds(
    const Dataset& data, const ResamplingPlan& plan, Span<const int> in_stacking_sample,
    const std::function<FoldModel(Index)>& get_fold_model, const Likelihood& final_likelihood,
    Runtime& runtime);

// The variance of m trees' means about their own average is (m - 1) / m of their true variance.
// This rescales the deviations of one fold's trees to those expected of all `total_tree_count`.
void match_between_tree_variance(TreeComponents& components, Index total_tree_count);

}  // namespace metatrees
#endif
