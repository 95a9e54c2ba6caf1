#include "learners/early_stopping.h"

#include "data/subsample.h"
#include "learners/row_blocks.h"

namespace metatrees {
namespace {

// All are chosen empirically.
struct EarlyStoppingOptions {
  // A fold trains on at most half of get_max_rows_per_model(), plus this many rows.
  Index extra_training_row_count = 4000;
  // The limit on training rows over the limit on validation rows, as in five-fold resampling.
  Index training_to_validation_ratio = 4;
  // A smaller relative decrease of the loss is saved, but does not postpone stopping.
  double min_relative_improvement = 0.003;
};
constexpr EarlyStoppingOptions kEarlyStopping;

// A fold's training so far.
struct FoldHistory {
  Doubles losses;  // On the validation rows: at the null scores, and then after each iteration.
  IterationRecords records;

  void run_iteration(FoldTrainer& trainer) {
    records.push_back(trainer.run_iteration());
    losses.push_back(trainer.compute_validation_loss());
  }
  void serialize(Archive& archive) { archive.field("losses", losses); }
};

// A list of the records and then the losses.
ArchiveNode save_history(FoldHistory history) {
  ArchiveNode node;
  node.children = std::move(history.records);
  node.children.push_back(Archive::save(history));
  return node;
}

FoldHistory load_history(ArchiveNode node) {
  FoldHistory history;
  Archive::load(node.children.back(), history);
  node.children.pop_back();
  history.records = std::move(node.children);
  return history;
}

// `compute_loss(k)` is the total loss after k iterations, and is called with increasing k.
int select_iteration_count(EarlyStoppingSchedule schedule,
                           const std::function<double(int)>& compute_loss) {
  double best_loss = compute_loss(0);
  int best_count = 0;
  int rounds_without_improvement = 0;
  for (int count = 1; count <= schedule.max_iterations; ++count) {
    const double loss = compute_loss(count);
    const bool has_improved =
        best_loss - loss > kEarlyStopping.min_relative_improvement * std::abs(best_loss);
    rounds_without_improvement = has_improved ? 0 : rounds_without_improvement + 1;
    if (loss < best_loss) {
      best_loss = loss;
      best_count = count;
    }
    if (rounds_without_improvement >= schedule.early_stopping_rounds) break;
  }
  return best_count;
}

}  // namespace

FoldTrainer::FoldTrainer(const LearnerInputs& inputs, Index fold)
    : data_(inputs.data),
      likelihood_(inputs.likelihood),
      random_(inputs.seed, fold),
      output_count_(inputs.null_scores.size) {
  const Index max_training_row_count =
      get_max_rows_per_model(data_.row_count) / 2 + kEarlyStopping.extra_training_row_count;
  rows_ = sample_rows(inputs.folds[fold].training_rows, max_training_row_count, random_);
  training_row_count_ = length(rows_);
  const std::vector<int> validation_rows =
      sample_rows(inputs.folds[fold].validation_rows,
                  max_training_row_count / kEarlyStopping.training_to_validation_ratio, random_);
  rows_.insert(rows_.end(), validation_rows.begin(), validation_rows.end());
  for (const int row : rows_) {
    weights_.push_back(static_cast<float>(data_.get_weight(row)));
    scores_.insert(scores_.end(), inputs.null_scores.begin(), inputs.null_scores.end());
  }
  negative_gradients_.resize(scores_.size());
  curvatures_.resize(scores_.size());
}

double FoldTrainer::compute_validation_loss() {
  double loss = 0;
  for (Index i = training_row_count_; i < length(rows_); ++i) loss += update_derivatives(i);
  return loss;
}

Array<float> load_last_parameters(const IterationRecords& records) {
  ParameterRecord record;
  if (!records.empty()) Archive::load(records.back(), record);
  return record.values;
}

std::vector<ArchiveNode> IterativeLearner::run_tasks(const LearnerInputs& inputs, Index first,
                                                     Index count, Runtime& runtime) const {
  std::vector<ArchiveNode> results(count);
  runtime.parallel_for(count, [&](Index i, int) {
    const std::unique_ptr<FoldTrainer> trainer = create_trainer(inputs, first + i);
    FoldHistory history{{trainer->compute_validation_loss()}, {}};
    for (int iteration = 0; iteration < get_schedule(inputs).max_iterations; ++iteration) {
      runtime.check_cancelled();
      history.run_iteration(*trainer);
    }
    results[i] = save_history(std::move(history));
  });
  return results;
}

std::vector<IterationRecords> IterativeLearner::train_folds(const LearnerInputs& inputs,
                                                            Runtime& runtime) const {
  const Index fold_count = inputs.folds.size;
  std::vector<FoldHistory> histories;
  if (inputs.run_remote_tasks) {
    for (ArchiveNode& result : inputs.run_remote_tasks(0, fold_count))
      histories.push_back(load_history(std::move(result)));
  }
  histories.resize(fold_count);
  std::vector<std::unique_ptr<FoldTrainer>> trainers(fold_count);
  const auto extend_history = [&](Index fold, int) {
    if (trainers[fold]) return histories[fold].run_iteration(*trainers[fold]);
    trainers[fold] = create_trainer(inputs, fold);
    histories[fold].losses.push_back(trainers[fold]->compute_validation_loss());
  };
  const int best_count = select_iteration_count(get_schedule(inputs), [&](int iteration_count) {
    if (!inputs.run_remote_tasks) runtime.parallel_for(fold_count, extend_history);
    double loss = 0;
    for (const FoldHistory& history : histories) loss += history.losses[iteration_count];
    return loss;
  });
  std::vector<IterationRecords> records;
  for (FoldHistory& history : histories) {
    history.records.resize(best_count);
    records.push_back(std::move(history.records));
  }
  return records;
}

Floats predict_out_of_fold(const LearnerInputs& inputs, const FoldScorer& add_scores,
                           Runtime& runtime) {
  LearnerPredictions out_of_fold;
  out_of_fold.reset(inputs.data.row_count, inputs.null_scores);
  runtime.parallel_for(inputs.folds.size, [&](Index fold, int) {
    const auto predict = [&](const FeatureBlock& block, LearnerPredictions& out) {
      runtime.check_cancelled();
      add_scores(fold, block, out.scores.data());
    };
    predict_dataset_rows(inputs, inputs.folds[fold].validation_rows, predict, out_of_fold);
  });
  return std::move(out_of_fold.scores);
}

}  // namespace metatrees
