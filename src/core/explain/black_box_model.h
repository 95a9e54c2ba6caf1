// A model known only through its prediction function, and batching of the rows sent to it.
#ifndef METATREES_EXPLAIN_BLACK_BOX_MODEL_H
#define METATREES_EXPLAIN_BLACK_BOX_MODEL_H
#include <functional>

#include "explain/surrogate.h"

namespace metatrees {

// The number of matrix cells at which a batch is sent to the model. Limits a batch to about 8 MB.
constexpr Index kMaxBatchCells = 1 << 20;

// `predict` maps a row-major matrix to one prediction per row. An expensive model may also offer
// `submodel_count` cheaper submodels whose mean is the full model; `submodel` selects one of them,
// or is kFullModel.
struct BlackBoxModel {
  static constexpr int kFullModel = -1;
  std::function<Doubles(const Doubles& rows, int submodel)> predict;
  int submodel_count = 0;
};

// Buffers rows so that the model predicts many in one call. If `control_variate` is not null, each
// output is the model's prediction minus that surrogate's.
class PredictionQueue {
 public:
  explicit PredictionQueue(const BlackBoxModel& model, int submodel = BlackBoxModel::kFullModel,
                           const Surrogate* control_variate = nullptr)
      : model_(model), submodel_(submodel), control_variate_(control_variate) {}

  // Returns the index of the row's output.
  Index add_row(const Doubles& row) {
    pending_rows_.insert(pending_rows_.end(), row.begin(), row.end());
    pending_indices_.push_back(length(outputs_));
    outputs_.push_back(control_variate_ == nullptr ? 0 : -control_variate_->predict(row.data()));
    if (length(pending_rows_) >= kMaxBatchCells) predict_pending_rows();
    return length(outputs_) - 1;
  }

  // Appends an output that needs no prediction, and returns its index.
  Index add_known_output(double output) {
    outputs_.push_back(output);
    return length(outputs_) - 1;
  }

  // Predicts any pending rows, and returns every output in the order of addition.
  const Doubles& collect_outputs() {
    predict_pending_rows();
    return outputs_;
  }

 private:
  void predict_pending_rows() {
    if (pending_rows_.empty()) return;
    const Doubles predictions = model_.predict(pending_rows_, submodel_);
    for (Index i = 0; i < length(predictions); ++i) outputs_[pending_indices_[i]] += predictions[i];
    pending_rows_.clear();
    pending_indices_.clear();
  }

  const BlackBoxModel& model_;
  int submodel_;
  const Surrogate* control_variate_;
  Doubles pending_rows_;
  std::vector<Index> pending_indices_;  // Of each pending row in `outputs_`.
  Doubles outputs_;
};

// Round-robin assignment of tasks to submodels. Calls run(submodel, first, stride), which handles
// tasks first, first + stride, and so on. A model without submodels gets every task.
template <class Function>
void for_each_submodel(const BlackBoxModel& model, Function run) {
  if (model.submodel_count == 0) run(BlackBoxModel::kFullModel, 0, 1);
  for (int submodel = 0; submodel < model.submodel_count; ++submodel) {
    run(submodel, submodel, model.submodel_count);
  }
}

// Predicts make_row(i) for each i below `row_count`, assigning rows to submodels round-robin.
template <class RowFunction>
Doubles predict_round_robin(const BlackBoxModel& model, Index row_count, RowFunction make_row) {
  Doubles predictions(row_count);
  for_each_submodel(model, [&](int submodel, int first, int stride) {
    PredictionQueue queue(model, submodel);
    for (Index i = first; i < row_count; i += stride) queue.add_row(make_row(i));
    const Doubles& outputs = queue.collect_outputs();
    for (Index k = 0; k < length(outputs); ++k) predictions[first + k * stride] = outputs[k];
  });
  return predictions;
}

}  // namespace metatrees
#endif
