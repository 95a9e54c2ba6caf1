// One row's predictions from all base learners: the input of the stacker and of the calibrator.
#ifndef METATREES_STACKING_BASE_PREDICTION_H
#define METATREES_STACKING_BASE_PREDICTION_H
#include "learners/base_learner.h"
#include "stacking/tree_moments.h"

namespace metatrees {

// Arrays are ordered by learner, as the fit lists them, and then by output.
struct BasePrediction {
  Floats features;  // Scaled and padded.
  double exposure = 1;
  double time_step = kNaN;  // As in RowKeys. Set with the random effects.
  Floats null_scores;       // Those of the rows that the learners were fitted to.

  // At the nearest point within the range of the training features.
  Floats scores;
  Floats variances;          // One for each learner; 0 unless it predicts a variance.
  Floats auxiliary_outputs;  // Concatenated over the learners that have any.
  TreeComponents components;
  TreeComponents mean_components;  // Only if the target is the mean.

  // The change in the scores from that point to the row itself, and the variance at the row. Zero
  // for a row within the range.
  Floats extrapolation_terms;
  float extrapolation_variance = 0;

  // With a log or logit link, the variance of that change takes its place, and includes that of the
  // random effects. One for each output.
  Floats added_score_variances;
  // For each output, as in EffectPrediction. Empty without random effects.
  Floats variance_ratios;
  Floats noise_fractions;
};

// The learners of a fit, as the stacker and the calibrator see them.
struct LearnerLayout {
  std::vector<LearnerCapabilities> capabilities;
  Floats null_scores;  // Of the final fit.

  Index get_learner_count() const { return length(capabilities); }
  Index get_output_count() const { return length(null_scores); }
  // The index of the first learner with a capability, or kNone.
  Index find_learner(bool LearnerCapabilities::*capability) const {
    for (Index learner = 0; learner < get_learner_count(); ++learner) {
      if (capabilities[learner].*capability) return learner;
    }
    return kNone;
  }
  // The mean over the learners that predict a variance; 0 if none does.
  double compute_model_variance(const BasePrediction& prediction) const {
    double sum = 0;
    Index count = 0;
    for (Index learner = 0; learner < get_learner_count(); ++learner) {
      if (!capabilities[learner].predicts_variance) continue;
      sum += prediction.variances[learner];
      ++count;
    }
    return count > 0 ? sum / static_cast<double>(count) : 0;
  }
};

// The stacker's combination of a BasePrediction. Its inputs are the learners and then the null
// model. `inputs` and `weights` are ordered by output, and then by input.
struct StackedPrediction {
  Doubles scores;                         // For each output, without the extrapolation term.
  Doubles extrapolation_terms;            // For each output.
  Doubles inputs;                         // The scores that were combined, after clipping.
  Doubles weights;                        // At this row, after gating.
  std::vector<TreeMoments> tree_moments;  // For each output, if the link is the identity.

  double get_extrapolated_score(Index output) const {
    return scores[output] + extrapolation_terms[output];
  }
};

struct RowPrediction {
  BasePrediction base;
  StackedPrediction stacked;

  // This row alone, as Calibrator::predict() takes it.
  Span<const RowPrediction> as_imputations() const { return {this, 1}; }
};

// A training row, predicted by models that were not trained on its fold.
struct OutOfFoldRow : RowPrediction {
  int row = 0;
  // Rows that share this id have dependent errors: a cluster, or a block of an ungrouped
  // rolling-origin plan.
  int dependence_id = 0;
  double weight = 1;  // Of the working response.
  // The part of its offset that the training rows of its rolling-origin fold could not have shown.
  double unforeseen_offset = 0;
};

// A view of out-of-fold rows, which are costly to copy: consecutive ones, or a selection.
class OutOfFoldView {
 public:
  struct Iterator {
    const OutOfFoldView& view;
    Index index;

    const OutOfFoldRow& operator*() const { return view[index]; }
    void operator++() { ++index; }
    bool operator!=(const Iterator& other) const { return index != other.index; }
  };

  OutOfFoldView(const std::vector<OutOfFoldRow>& rows) : size(length(rows)), rows_(rows.data()) {}

  const OutOfFoldRow& operator[](Index i) const {
    return rows_[indices_.empty() ? i : indices_[i]];
  }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size}; }

  // The rows at whose index `is_selected` holds.
  template <class Predicate>
  OutOfFoldView select(Predicate is_selected) const {
    std::vector<int> indices;
    for (int i = 0; i < size; ++i) {
      if (is_selected(i)) indices.push_back(indices_.empty() ? i : indices_[i]);
    }
    OutOfFoldView selection = *this;
    selection.size = length(indices);
    selection.indices_ = std::move(indices);
    return selection;
  }

  Index size;

 private:
  const OutOfFoldRow* rows_;
  Array<int> indices_;  // Empty if the rows are consecutive.
};

// What the stacker and the calibrator are fitted to.
struct StackingData {
  const Dataset& data;  // Its working response is not winsorised.
  const Likelihood& likelihood;
  const LearnerLayout& layout;
  OutOfFoldView rows;  // In random order. Empty if the plan has no folds.
  // For each learner, as they apply to `rows`: under a nested plan, no optimism.
  Span<const LearnerDiagnostics> diagnostics;
  // The features that a calibrator may condition on, most important first. They were not selected
  // by the responses of `rows`, unless the plan is shared.
  Span<const int> calibration_features;
  Index tree_count;  // Of the final fit. Fewer trees predicted each of `rows`.
  uint64_t seed;
  bool is_subsample = false;  // Whether `rows` are a random sample of many more rows of `data`.

  // The index of each of `rows` in `data`.
  std::vector<int> get_row_indices() const {
    std::vector<int> indices;
    for (const OutOfFoldRow& row : rows) indices.push_back(row.row);
    return indices;
  }
  OutOfFoldView get_first_rows(Index max_count) const {
    OutOfFoldView first_rows = rows;
    first_rows.size = std::min(max_count, rows.size);
    return first_rows;
  }
};

}  // namespace metatrees
#endif
