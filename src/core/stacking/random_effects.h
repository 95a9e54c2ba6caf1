// The random effects of an ensemble: an intercept for each group, and then a level for each series.
// Each input of the stacker, the null model included, has its own, fitted to its out-of-fold
// residuals. They are added to its scores before stacking.
#ifndef METATREES_STACKING_RANDOM_EFFECTS_H
#define METATREES_STACKING_RANDOM_EFFECTS_H
#include "random_effects/level_filter.h"
#include "random_effects/random_intercepts.h"
#include "stacking/base_prediction.h"

namespace metatrees {

// For each input of the stacker, the scores of every training row, by row and then by output.
using InputScores = std::vector<Floats>;

class RandomEffects {
 public:
  // Fits those that the keys of `data` call for. `likelihood` has been fitted to its rows.
  // `reference_input` is one that follows no part of a level by itself.
  void fit(const Dataset& data, const Likelihood& likelihood, const InputScores& scores,
           Index reference_input, Runtime& runtime);
  // The intercepts as they would be without the responses of the validation rows of `fold`.
  RandomEffects refit_intercepts(const Dataset& data, const Likelihood& likelihood,
                                 const InputScores& scores, const Fold& fold,
                                 Runtime& runtime) const;

  // Adds the effects of one row of `keys` to `base`.
  void apply(const RowKeys& keys, Index row, const LearnerLayout& layout,
             BasePrediction& base) const;
  // For each output, those of the input with the least dispersion.
  std::vector<RandomIntercepts> get_best_intercepts(Index output_count) const;
  void serialize(Archive& archive);

 private:
  struct TrainingLayout {
    GroupLayout groups;
    std::vector<SeriesRow> order;
  };

  // An `index` is into `intercepts_` and `levels_`.
  void fit_output(Index index, const WorkingRows& working, const TrainingLayout& layout,
                  const Runtime& runtime);
  void refit_output(Index index, Index reference_index, const WorkingRows& working,
                    const TrainingLayout& layout, const Runtime& runtime);
  WorkingRows add_intercepts(Index index, WorkingRows working, const RowKeys& keys) const;
  WorkingRows add_levels(Index index, WorkingRows working, const RowKeys& keys) const;
  Index find_best_intercepts(Index output, Index output_count) const;

  // Ordered by input, and then by output. Each is empty if the rows have no such keys.
  std::vector<RandomIntercepts> intercepts_;
  std::vector<LevelFilter> levels_;
  Index reference_input_ = 0;
  SeriesIndex series_;
  double score_per_predictor_ = 1;
};

// The intercepts of each output around one learner's `scores`.
std::vector<RandomIntercepts> fit_random_intercepts(const Dataset& data,
                                                    const Likelihood& likelihood,
                                                    const Floats& scores, Runtime& runtime);

}  // namespace metatrees
#endif
