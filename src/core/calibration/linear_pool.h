// The weights of a linear pool of density estimates (Stone, 1961; Gneiting and Ranjan, 2013). They
// minimise the out-of-fold log score and CRPS together, under a Dirichlet prior. The log score is
// sensitive to tails and point masses, and the CRPS to the centre of the distribution.
#ifndef METATREES_CALIBRATION_LINEAR_POOL_H
#define METATREES_CALIBRATION_LINEAR_POOL_H
#include <array>
#include <utility>

#include "calibration/approximate_student.h"
#include "calibration/kernel_layout.h"

namespace metatrees {

// The pooled estimates are, for each neighbourhood, a histogram of each kind of sample; and last
// the base learners' own distribution.
enum Neighbourhood { kSimilarResiduals, kSimilarResponses, kAllRows, kNeighbourhoodCount };
enum SampleKind { kResidualSample, kResponseSample, kSampleKindCount };
constexpr Index get_estimate_index(Neighbourhood neighbourhood, SampleKind kind) {
  return Index{neighbourhood} * kSampleKindCount + kind;
}
constexpr Index kBaseEstimate = Index{kNeighbourhoodCount} * kSampleKindCount;
constexpr Index kEstimateCount = kBaseEstimate + 1;
using EstimateValues = std::array<double, kEstimateCount>;

struct WeightedEstimateValues {
  double weight;
  EstimateValues values;
};

// For pool weights w = softmax(logits), the loss is
//
//   offset - sum_i weight_i log(w' likelihoods_i) + crps_factor w' crps w - pseudocounts' log(w).
struct PoolObjective {
  double offset = 0;
  std::vector<WeightedEstimateValues> likelihoods;
  std::array<EstimateValues, kEstimateCount> crps{};  // Symmetric.
  double crps_factor = 0;
  EstimateValues pseudocounts{};

  // Returns the loss, and writes its gradient in the logits.
  double evaluate(const Doubles& logits, Doubles& gradient) const;
};

// Gives cos(x), cos(2x), ... by the Chebyshev recurrence.
class CosineSeries {
 public:
  explicit CosineSeries(double x) : first_(std::cos(x)), previous_(first_) {}
  double advance() {
    previous_ = std::exchange(current_, 2 * first_ * current_ - previous_);
    return current_;
  }

 private:
  double first_;
  double previous_;
  double current_ = 1;
};

struct LinearPoolFit {
  Doubles weights;
  double loss = 0;  // Includes a penalty for miscalibrated tails.
  // c_j in the density 1 + sum_j c_j cos(j pi u) of the pool's probability integral transform
  // (PIT), for j from 1. Each is shrunk by its standard error.
  Doubles pit_coefficients;
};

// Scores each estimate on out-of-fold rows, and then fits the pool.
class LinearPoolTrainer {
 public:
  LinearPoolTrainer(const KernelLayout& kernels, const Support& support,
                    const DensityHyperparameters& hyperparameters);

  // `histograms` has the row's histogram for each estimate before kBaseEstimate, end to end.
  void add_row(const DensityObservation& row, const Doubles& histograms, const Mixture& base);

  // The PoolObjective::crps_factor that is relative to the best single estimate.
  double compute_crps_factor() const;
  LinearPoolFit fit(double crps_factor);

 private:
  struct ResponseScore {
    double likelihood;
    double cdf;
  };
  struct Atom {
    double value;
    Index index;  // Into masses_.
  };

  void load_masses(const LocationScale& row, const Doubles& histograms);
  ResponseScore score_component(const ApproximateStudent& component, double y,
                                Index point_mass) const;
  void score_response(const DensityObservation& row, const Mixture& base);
  void add_likelihoods(double weight, EstimateValues likelihoods, double min_likelihood);
  void bin_base_distribution(const LocationScale& row, const Mixture& base);
  void add_crps(const DensityObservation& row);
  double compute_coverage_penalty(const Doubles& weights) const;
  Doubles compute_pit_coefficients(const Doubles& weights) const;

  const KernelLayout& kernels_;
  const Support& support_;
  const DensityHyperparameters& hyperparameters_;
  Index slot_count_;

  Doubles crps_gram_;  // PoolObjective::crps, as a packed Gram matrix.
  PoolObjective objective_;
  std::vector<WeightedEstimateValues> pit_values_;  // Empty for a discrete support.
  double total_weight_ = 0;

  // For the current row.
  std::vector<EstimateValues> masses_;          // Of each kernel, and then of each point mass.
  std::vector<ApproximateStudent> components_;  // Of its base distribution.
  Doubles kernel_masses_;
  std::vector<Atom> atoms_;
  Doubles piece_terms_;             // The rows that add_crps() adds to `crps_gram_`.
  std::vector<int> piece_indices_;  // 0, 1, 2, ...
};

}  // namespace metatrees
#endif
