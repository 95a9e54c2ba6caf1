// Iterates in parallel over the rows of an R predictive distribution. Mixtures are predicted on
// demand, a block of rows at a time, so memory use does not grow with the number of rows.
#ifndef METATREES_PREDICTIVE_EVALUATOR_H
#define METATREES_PREDICTIVE_EVALUATOR_H
#include "convert_predictor.h"
#include "distributions/affine.h"
#include "distributions/lattice.h"
#include "distributions/reflected_student.h"

namespace metatrees {

class PredictiveEvaluator {
 public:
  // The state of one thread.
  struct Worker {
    std::unique_ptr<Predictor> predictor;
    std::vector<Index> block_rows;
    std::vector<Mixture> block_mixtures;
    Index index = 0;          // Of the current row.
    Mixture derived_mixture;  // The result of apply_view().
    std::unique_ptr<Distribution> distribution;
    ComponentFamily distribution_family = ComponentFamily::kStudent;
    RoundedDistribution rounded_distribution;
    AffineDistribution affine_distribution;
    std::unique_ptr<MultivariateStudentMixture> joint_distribution;
    std::unique_ptr<Predictor> observation_predictor;  // Only for the mean of bounded outcomes.
    std::vector<Mixture> observation_mixtures;
  };
  // Receives an index into `rows`, the mixture of that row, and the state of the calling thread.
  using Callback = std::function<void(Index, const Mixture&, Worker&)>;

  // convert_predictor.h describes `source`. `rows` selects rows of its view, one-based. If
  // `needs_only_means`, a univariate distribution may be replaced by a point mass at its mean.
  PredictiveEvaluator(SEXP source, SEXP rows, SEXP runtime_options, bool needs_only_means = false);

  Index size() const { return view_rows_.size; }
  Runtime& get_runtime() { return runtime_; }
  Transform get_transform() const { return transform_; }
  const OutcomeBounds& get_selected_bounds() const { return selected_bounds_; }
  const std::vector<int>& get_selected_outcomes() const { return selected_outcomes_; }
  // The one-based rows of the view's features.
  Span<const int> get_predictor_rows() const { return predictor_rows_; }
  bool has_trial_counts() const { return trial_counts_.size > 0; }
  double get_trial_count(Index index) const {
    return trial_counts_[trial_counts_.size == 1 ? 0 : view_rows_[index] - 1];
  }

  // Declares that a row's callback is too short to need an interrupt. A single row then runs on the
  // calling thread, since starting a thread takes longer than predicting it.
  void expect_short_callback() { has_short_callback_ = true; }
  // `callback` runs on worker threads, so it must not call the R API.
  void for_each_mixture(const Callback& callback) { for_each_mixture(0, size(), callback); }
  void for_each_mixture(Index first_index, Index count, const Callback& callback);
  // The distribution of a univariate `mixture` on the scale of the response. It is valid until the
  // next call with the same `worker`.
  Distribution& get_distribution(const Mixture& mixture, Worker& worker) const;
  // The same, before the view's rounding and affine map.
  Distribution& get_base_distribution(const Mixture& mixture, Worker& worker) const;
  // The same for a multivariate `mixture`, which is latent if the outcomes have bounds.
  MultivariateStudentMixture& get_joint_distribution(const Mixture& mixture, Worker& worker) const;

 private:
  Predictor& get_predictor(Worker& worker) const;  // Creates it on first use.
  void predict_block(Index begin, Index end, Worker& worker) const;
  // Prepares the mixtures of the current block for reflection at outcome_bounds_.
  void constrain_block(Worker& worker) const;
  void select_outcomes(const Mixture& joint, const Doubles& known_values, Mixture& out) const;
  // Applies the view's selection of outcomes, conditioning values and trial counts for row `index`.
  // Returns `predicted` itself if the view has none.
  const Mixture& apply_view(Index index, const Mixture& predicted, Worker& worker) const;

  Span<const int> view_rows_;
  std::vector<int> predictor_rows_;  // For each of view_rows_; also one-based.
  Runtime runtime_;
  PredictorFactory make_predictor_;
  PredictorFactory make_observation_predictor_;  // Only for the mean of bounded outcomes.
  OutcomeBounds outcome_bounds_;                 // Of all outcomes of the model.
  OutcomeBounds selected_bounds_;                // Of the outcomes that are predicted.
  std::vector<Worker> workers_;
  bool has_short_callback_ = false;
  Transform transform_;
  std::vector<int> selected_outcomes_;  // Zero-based; empty if all outcomes are predicted.
  // Each has either one row for every row of the view, or a single one for all.
  MatrixView conditioning_values_;
  Span<const double> trial_counts_;
  // Each has two columns, or is empty.
  MatrixView affine_maps_;  // The scale and the shift of each row of the view.
  MatrixView lattices_;     // The origin and the spacing of each stored mixture.
};

}  // namespace metatrees
#endif
