// A small multilayer perceptron for each fold, trained on minibatches; the result averages their
// scores. It is used for classes, whose sharp and oblique boundaries a Gaussian process smooths.
#include "data/subsample.h"
#include "learners/early_stopping.h"
#include "learners/input_columns.h"
#include "learners/mlp/network.h"

namespace metatrees {
namespace {

// Chosen empirically, unless stated otherwise.
struct MlpHyperparameters {
  Index min_row_count = 200;
  Index hidden_unit_count = 31;  // With the bias, two panels.
  double output_weight_scale = 0.1;
  double input_bias_sd = 0.5;

  Index minibatch_size = 32;
  int round_count = 10;  // The number of times that the validation loss is computed.
  int early_stopping_rounds = 4;

  // With r = (training rows / reference_row_count)^row_count_exponent, training takes
  // r * reference_step_count steps, and the weight decay is reference_weight_decay / r.
  double reference_row_count = 2000;
  double row_count_exponent = 0.7;
  double reference_step_count = 1500;
  double reference_weight_decay = 0.05;

  // At the fraction t of the steps, the rate is
  // learning_rate * min(warmup_start + warmup_slope * t, 1) * (1 - t).
  double learning_rate = 0.02;
  double warmup_start = 0.1;
  double warmup_slope = 20;
};
constexpr MlpHyperparameters kMlp;

// Adds the average scores of the networks whose weights are concatenated in `weights`.
void add_network_scores(Span<const InputColumn> columns, Index hidden_unit_count,
                        Span<const float> weights, const FeatureBlock& block, Index output_count,
                        float* scores) {
  if (weights.size == 0) return;
  Network network(columns.size, hidden_unit_count, output_count,
                  std::min(kMlp.minibatch_size, block.row_count));
  const Index network_count = weights.size / network.get_weight_count();
  const float network_weight = 1 / static_cast<float>(network_count);
  for (Index begin = 0; begin < block.row_count; begin += kMlp.minibatch_size) {
    const Index row_count = std::min(kMlp.minibatch_size, block.row_count - begin);
    for (Index i = 0; i < row_count; ++i) {
      for (Index j = 0; j < columns.size; ++j)
        network.get_inputs(i)[j] = columns[j].get_warped_value(block.get_scaled_row(begin + i));
    }
    for (Index k = 0; k < network_count; ++k) {
      network.propagate_forward(&weights[k * network.get_weight_count()], row_count);
      for (Index i = 0; i < row_count; ++i) {
        for (Index output = 0; output < output_count; ++output)
          scores[(begin + i) * output_count + output] +=
              network_weight * network.get_outputs(i)[output];
      }
    }
  }
}

class MlpTrainer : public FoldTrainer {
 public:
  MlpTrainer(const LearnerInputs& inputs, Index fold)
      : FoldTrainer(inputs, fold),
        columns_(select_input_columns(inputs.data, inputs.feature_importance)),
        null_scores_(inputs.null_scores),
        network_(length(columns_), kMlp.hidden_unit_count, output_count_, kMlp.minibatch_size),
        network_weights_(
            network_.draw_weights(kMlp.output_weight_scale, kMlp.input_bias_sd, random_)),
        optimiser_(network_.get_weight_count()),
        row_order_(make_index_sequence(length(rows_))) {
    for (const int row : rows_) {
      for (const InputColumn& column : columns_)
        inputs_.push_back(column.get_warped_value(data_.get_scaled_row(row)));
    }
  }

  ArchiveNode run_iteration() override {
    const double relative_size =
        std::pow(static_cast<double>(training_row_count_) / kMlp.reference_row_count,
                 kMlp.row_count_exponent);
    const Index step_count =
        static_cast<Index>(kMlp.reference_step_count * relative_size / kMlp.round_count) + 1;
    for (Index step = 0; step < step_count; ++step) {
      const double progress = static_cast<double>(completed_round_count_ * step_count + step) /
                              static_cast<double>(kMlp.round_count * step_count);
      const double warmup = std::min(kMlp.warmup_start + kMlp.warmup_slope * progress, 1.0);
      const auto learning_rate = static_cast<float>(kMlp.learning_rate * warmup * (1 - progress));
      const auto weight_decay =
          static_cast<float>(learning_rate * kMlp.reference_weight_decay / relative_size);
      compute_minibatch_gradient();
      optimiser_.update_weights(gradient_, learning_rate, weight_decay, network_weights_);
    }
    ++completed_round_count_;
    for (Index begin = training_row_count_; begin < length(rows_); begin += kMlp.minibatch_size)
      update_scores({&row_order_[begin], std::min(kMlp.minibatch_size, length(rows_) - begin)});
    ParameterRecord record{network_weights_};
    return Archive::save(record);
  }

 private:
  void update_scores(RowIndices minibatch) {
    for (Index i = 0; i < minibatch.size; ++i)
      std::copy_n(&inputs_[minibatch[i] * columns_.size()], columns_.size(),
                  network_.get_inputs(i));
    network_.propagate_forward(network_weights_.data(), minibatch.size);
    for (Index i = 0; i < minibatch.size; ++i) {
      for (Index output = 0; output < output_count_; ++output)
        scores_[minibatch[i] * output_count_ + output] =
            null_scores_[output] + network_.get_outputs(i)[output];
    }
  }

  void compute_minibatch_gradient() {
    const RowIndices training_rows = RowIndices(row_order_).head(training_row_count_);
    const RowIndices minibatch =
        training_rows.head(std::min(kMlp.minibatch_size, training_row_count_));
    random_.shuffle(training_rows, minibatch.size);
    update_scores(minibatch);
    for (Index i = 0; i < minibatch.size; ++i) {
      const Index row = minibatch[i];
      update_derivatives(row);
      for (Index output = 0; output < output_count_; ++output)
        network_.get_output_gradients(i)[output] =
            -weights_[row] * negative_gradients_[row * output_count_ + output];
    }
    network_.backpropagate(network_weights_.data(), minibatch.size, gradient_);
  }

  std::vector<InputColumn> columns_;
  Span<const float> null_scores_;
  Network network_;
  Floats network_weights_;
  AdamWOptimiser optimiser_;
  std::vector<int> row_order_;  // Indices into `rows_`, of which the training rows are shuffled.
  Floats inputs_;               // Row-major, in the order of `rows_`.
  Floats gradient_;
  Index completed_round_count_ = 0;
};

class MlpLearner : public IterativeLearner {
 public:
  LearnerCapabilities get_capabilities() const override { return {}; }

  bool is_applicable(const Dataset& data, const Likelihood& likelihood) const override {
    return likelihood.get_link() == Link::kLogit && data.row_count >= kMlp.min_row_count &&
           data.row_count <= kLargeRowCount;
  }

  LearnerFitResult fit(const LearnerInputs& inputs, Runtime& runtime) override {
    columns_ = select_input_columns(inputs.data, inputs.feature_importance);
    hidden_unit_count_ = kMlp.hidden_unit_count;
    weights_ = {};
    LearnerFitResult result;
    if (columns_.empty()) {
      result.out_of_fold.reset(inputs.data.row_count, inputs.null_scores);
      return result;
    }
    std::vector<Array<float>> fold_weights;
    for (const IterationRecords& records : train_folds(inputs, runtime))
      fold_weights.push_back(load_last_parameters(records));
    const auto add_scores = [&](Index fold, const FeatureBlock& block, float* scores) {
      add_network_scores(columns_, hidden_unit_count_, fold_weights[fold], block,
                         inputs.null_scores.size, scores);
    };
    result.out_of_fold.scores = predict_out_of_fold(inputs, add_scores, runtime);
    Floats all_weights;
    for (const Array<float>& weights : fold_weights)
      all_weights.insert(all_weights.end(), weights.begin(), weights.end());
    weights_ = std::move(all_weights);
    return result;
  }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    add_network_scores(columns_, hidden_unit_count_, weights_, block, context.null_scores.size,
                       out.scores.data());
  }

  void serialize(Archive& archive) override {
    archive.field("columns", columns_);
    archive.field("hidden_unit_count", hidden_unit_count_);
    archive.check(hidden_unit_count_ > 0, "hidden_unit_count", "is not positive");
    archive.field("weights", weights_);
    archive.check(weights_.size() % kPanelWidth == 0, "weights", "has the wrong length");
  }

 private:
  EarlyStoppingSchedule get_schedule(const LearnerInputs& /*inputs*/) const override {
    return {kMlp.round_count, kMlp.early_stopping_rounds};
  }
  std::unique_ptr<FoldTrainer> create_trainer(const LearnerInputs& inputs,
                                              Index fold) const override {
    return std::make_unique<MlpTrainer>(inputs, fold);
  }

  Array<InputColumn> columns_;
  Index hidden_unit_count_ = 0;
  // Of each fold's network in turn. Empty if none improved on the null scores.
  Array<float> weights_;
};

}  // namespace

std::unique_ptr<BaseLearner> create_mlp_learner() { return std::make_unique<MlpLearner>(); }

}  // namespace metatrees
