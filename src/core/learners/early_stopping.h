// Early stopping by cross-validation. Each fold trains its own model, all folds advance together,
// and all keep the iteration at which the sum of their validation losses is smallest.
#ifndef METATREES_LEARNERS_EARLY_STOPPING_H
#define METATREES_LEARNERS_EARLY_STOPPING_H
#include "common/random.h"
#include "learners/base_learner.h"

namespace metatrees {

// Trains one fold's model, one iteration at a time.
class FoldTrainer {
 public:
  FoldTrainer(const LearnerInputs& inputs, Index fold);
  virtual ~FoldTrainer() = default;

  // Updates the model, and the `scores_` of the validation rows. Returns a record of the iteration,
  // from which the learner rebuilds the model.
  virtual ArchiveNode run_iteration() = 0;

  double compute_validation_loss();

 protected:
  // Recomputes the derivatives of `rows_[index]` from its scores, and returns its weighted loss.
  double update_derivatives(Index index) {
    const Index offset = index * output_count_;
    return weights_[index] *
           likelihood_.compute_loss(data_.response, rows_[index], &scores_[offset],
                                    &negative_gradients_[offset], &curvatures_[offset]);
  }

  const Dataset& data_;
  const Likelihood& likelihood_;
  Random random_;
  Index output_count_;
  std::vector<int> rows_;  // Indices into the dataset: training rows, then validation rows.
  Index training_row_count_;
  // These follow the order of `rows_`. The last three have `output_count_` values for each row.
  Floats weights_;
  Floats scores_;
  Floats negative_gradients_;
  Floats curvatures_;
};

struct EarlyStoppingSchedule {
  int max_iterations;
  // Training stops after this many consecutive iterations without a material improvement.
  int early_stopping_rounds;
};

// The record of an iteration of a model whose parameters are one array.
struct ParameterRecord {
  Array<float> values;

  void serialize(Archive& archive) { archive.field("values", values); }
};

// One fold's records, in order. Empty if no iteration improved on the null scores.
using IterationRecords = std::vector<ArchiveNode>;

// The values of the last of `records`, which are ParameterRecords; empty if there is none.
Array<float> load_last_parameters(const IterationRecords& records);

class IterativeLearner : public BaseLearner {
 public:
  // Task k trains fold k. It cannot see the other folds' losses, so it runs every iteration.
  std::vector<ArchiveNode> run_tasks(const LearnerInputs& inputs, Index first, Index count,
                                     Runtime& runtime) const override;

 protected:
  virtual EarlyStoppingSchedule get_schedule(const LearnerInputs& inputs) const = 0;
  // Called on any thread.
  virtual std::unique_ptr<FoldTrainer> create_trainer(const LearnerInputs& inputs,
                                                      Index fold) const = 0;

  // Each fold's records up to the best iteration.
  std::vector<IterationRecords> train_folds(const LearnerInputs& inputs, Runtime& runtime) const;
};

// Adds the scores of a fold's model for `block` to `scores`. Called on any thread.
using FoldScorer = std::function<void(Index fold, const FeatureBlock& block, float* scores)>;
Floats predict_out_of_fold(const LearnerInputs& inputs, const FoldScorer& add_scores,
                           Runtime& runtime);

}  // namespace metatrees
#endif
