// Draws the rows of an R predictive distribution jointly, a range of rows at a time.
//
// A conjugate model or a meta-tree is sampled exactly if its predictive distributions are those of
// its posterior. Otherwise, and for a forest, a Gaussian copula joins the rows' distributions.
#ifndef METATREES_JOINT_SAMPLER_H
#define METATREES_JOINT_SAMPLER_H
#include <optional>

#include "dependence/forest_dependence.h"
#include "dependence/posterior_sampler.h"
#include "dependence/quantile_table.h"
#include "dependence/total.h"
#include "predictive_evaluator.h"

namespace metatrees {

struct RowDraws {
  // Set by the caller. Rows that are drawn together must have different streams.
  Index stream = 0;
  Index draw_count = 0;

  Doubles values;           // Outcome by outcome, before any affine map of the view.
  AdditiveSummary summary;  // Only for a total.
};

class JointSampler {
 public:
  // Draws for a total use interpolated quantiles and variance reduction, so they are not
  // independent. They need one outcome.
  enum class Purpose { kSimulation, kTotal };
  // The most rows, and draws of each, that one call of draw_rows() should hold.
  static constexpr Index kMaxRowCount = 1024;
  static constexpr Index kMaxDrawCount = 4096;

  // `spec` is from make_sampler_spec() in R.
  JointSampler(SEXP spec, Purpose purpose, SEXP runtime_options);

  Index size() const { return evaluator_.size(); }
  // Fills `rows`, which are those of the source from `first_index` on. Samplers of the same fit
  // share its error if they have the same `seed`.
  void draw_rows(Index first_index, Span<RowDraws*> rows, uint64_t seed);

 private:
  void read_forest(SEXP spec, SEXP view);
  void read_metatree_posterior(SEXP model, SEXP view);
  void read_conjugate_posterior(SEXP view);

  std::vector<SampledRow> list_sampled_rows(Index first_index, Span<RowDraws*> rows) const;
  void draw_from_posterior(Index first_index, Span<RowDraws*> rows, uint64_t seed);
  void sketch_posterior(Index first_index, Span<RowDraws*> rows, uint64_t seed);
  double compute_mean_fraction(Index index, const Mixture& mixture) const;
  void prepare_fields(Index draw_count, uint64_t seed);
  void draw_from_copula(Index index, const Mixture& mixture, PredictiveEvaluator::Worker& worker,
                        SharedError& error, uint64_t seed, RowDraws& row) const;
  void draw_outcomes(const Mixture& mixture, const SharedError& error, Random& random,
                     RowDraws& row) const;

  PredictiveEvaluator evaluator_;
  Purpose purpose_;
  bool is_mean_ = false;
  Index class_index_ = 0;
  Index outcome_count_ = 1;
  Index field_count_ = 1;
  FeatureMatrix features_;

  std::unique_ptr<PosteriorSampler> posterior_;
  bool is_exact_ = false;
  double noise_variance_ratio_ = 1;  // Of a meta-tree's noise distribution to its leaves'.

  std::optional<ForestDependence> forest_;
  RowKeys keys_;
  // For each row. The variance is that of an observation if the mean is drawn, and the reverse.
  Span<const double> precisions_;
  Span<const double> other_variances_;

  std::vector<SharedError> errors_;  // Of the current rows.
  std::vector<LatentField> fields_;
  uint64_t field_seed_ = 0;
};

}  // namespace metatrees
#endif
