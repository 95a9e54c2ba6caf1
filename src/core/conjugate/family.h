// The interface of a conjugate family: a likelihood with its conjugate prior, whose posterior and
// marginal likelihood (evidence) have closed forms. A family works on three kinds of flat array:
//   statistics  sufficient statistics, independent of the prior; all zeros for no rows
//   model       the posterior, in the form that prediction needs
//   parameters  one draw from the posterior
#ifndef METATREES_CONJUGATE_FAMILY_H
#define METATREES_CONJUGATE_FAMILY_H
#include "common/random.h"
#include "distributions/mixture.h"

namespace metatrees {

// Column-major views of R's data.
struct Observations {
  MatrixView x;  // What the family conditions on: regressors, or an exposure.
  MatrixView y;
  const double* weight = nullptr;  // Null if all weights are 1.

  double get_weight(Index row) const { return weight == nullptr ? 1 : weight[row]; }
};

// A row-major copy of Observations. Each row holds x, then y, then padding up to `width`.
struct PackedRows {
  Index width = 0;
  Doubles values;
  Doubles weight;
  // Both are set by ConjugateFamily::prepare_small_samples().
  Index max_small_sample_size = 0;  // Up to which compute_small_sample_log_evidence() is faster.
  Doubles whitened;                 // `values`, transformed so that the prior is standard.

  // Copies rows [begin, end) of `data`.
  void assign(const Observations& data, Index begin, Index end);
  const double* operator[](Index row) const { return values.data() + row * width; }
};

// Maintains sufficient statistics and computes their log evidence. Methods write to scratch
// buffers, so each thread needs its own instance.
class EvidenceScorer {
 public:
  virtual ~EvidenceScorer() = default;

  virtual Index get_statistics_size() const = 0;
  virtual void add_rows(const PackedRows& records, RowIndices rows, double* statistics) = 0;
  virtual void remove_rows(const PackedRows& records, RowIndices rows, double* statistics);
  // Adds `other` to `statistics` if `sign` is 1, and subtracts it if `sign` is -1.
  virtual void merge_statistics(double* statistics, const double* other, double sign) {
    for (Index j = 0; j < get_statistics_size(); ++j) statistics[j] += sign * other[j];
  }
  // Excludes ConjugateFamily::compute_log_base_measure(), which is the same for every tree.
  virtual double compute_log_evidence(const double* statistics) = 0;

 private:
  Doubles removed_statistics_;
};

class ConjugateFamily : public EvidenceScorer {
 public:
  virtual std::unique_ptr<ConjugateFamily> clone() const = 0;
  // Returns the fastest scorer for `records`, on which prepare_small_samples() has been called. Its
  // statistics may have a different layout from the family's.
  virtual std::unique_ptr<EvidenceScorer> make_scorer(const PackedRows& /*records*/) const {
    return clone();
  }

  virtual Index get_model_size() const = 0;
  virtual Index get_parameter_count() const = 0;
  virtual Index get_outcome_count() const { return 1; }

  // Converts `statistics` to other units. `factors` multiply the columns of x, then those of y.
  virtual void rescale_statistics(double* /*statistics*/, const Doubles& /*factors*/) const {}
  // The term of a row's log likelihood that does not depend on the parameters.
  virtual double compute_log_base_measure(const Observations& /*data*/, Index /*row*/) const {
    return 0;
  }
  // An optional fast path that computes the evidence of a few rows without their statistics.
  virtual void prepare_small_samples(PackedRows& /*records*/) {}
  virtual double compute_small_sample_log_evidence(const PackedRows& /*records*/,
                                                   RowIndices /*rows*/) {
    return kNaN;
  }

  virtual void compute_posterior(const double* statistics, double* model) = 0;
  // The posterior's hyperparameters, in the order in which the constructor takes the prior's.
  virtual Doubles compute_hyperparameters(const double* statistics) {
    Doubles model(get_model_size());
    compute_posterior(statistics, model.data());
    return model;
  }

  // Appends to `out` the posterior distribution of `target` at `x`, with mixture weight `weight`.
  virtual void add_component(const double* model, const double* x, PredictionTarget target,
                             double weight, Mixture& out) = 0;
  // Appends to `out` the marginal posterior of the scalar parameter with index `term`.
  virtual void add_marginal(const double* model, Index term, Mixture& out) = 0;
  virtual void draw_parameters(const double* model, Random& random, double* parameters) = 0;
  // Writes a random observation to `y` and its expected value to `mean`, get_outcome_count() values
  // each. For a categorical response, `mean` is the probability of `class_index`.
  virtual void draw_response(const double* parameters, const double* x, Index class_index,
                             Random& random, double* y, double* mean) = 0;
  // For one Gaussian outcome, appends to `out` the distribution of an observation given
  // `parameters`.
  virtual void add_sampling_distribution(const double* /*parameters*/, const double* /*x*/,
                                         Mixture& /*out*/) {}
  // For each column of x, the log Bayes factor of the model against zero coefficients for that
  // column.
  virtual Doubles compute_slope_log_bayes_factors(const double* /*model*/) { return {}; }
};

// Adds rows [begin, end) of `data` to `statistics`, packing one cache-sized block at a time into
// `scratch`.
void accumulate_range(ConjugateFamily& family, const Observations& data, Index begin, Index end,
                      PackedRows& scratch, double* statistics);

// On entry, `out` begins with the statistics of the first `start` rows. For each value `end` of the
// increasing `ends`, appends the statistics of the first `end` rows.
void compute_cumulative_statistics(ConjugateFamily& family, const Observations& data, Index start,
                                   Span<const int> ends, double* out);

}  // namespace metatrees
#endif
