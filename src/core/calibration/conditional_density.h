// Estimates the conditional density of one continuous outcome from out-of-fold rows, given each
// row's location and scale. The result is a linear pool (linear_pool.h) of the base learners' own
// distribution and six kernel density estimates (kernel_layout.h). Each of the six takes one of two
// samples:
//
//   residuals   standardised, and then rescaled to the new row, as in a location-scale model
//   responses   as they are, which keeps any feature that lies at a fixed value
//
// from one of three neighbourhoods of the new row:
//
//   similar residuals   its large leaves in a forest that separates distributions of residuals
//   similar responses   its small leaves in a forest that separates mean ranks of responses
//   all rows
//
// See neighbour_forest.h. A response that has a point mass is counted there, and is not smoothed.
//
// A linear pool of calibrated distributions is overdispersed (Gneiting and Ranjan, 2013), so a
// multiplier of the scale is fitted with the weights. Last, the kernels are reweighted to make the
// out-of-fold probability integral transform (PIT) uniform.
#ifndef METATREES_CALIBRATION_CONDITIONAL_DENSITY_H
#define METATREES_CALIBRATION_CONDITIONAL_DENSITY_H
#include "calibration/linear_pool.h"
#include "calibration/neighbour_forest.h"
#include "data/target_encoding.h"
#include "stacking/base_prediction.h"

namespace metatrees {

// What the estimator conditions on.
struct DensityQuery {
  const BasePrediction* base;
  LocationScale location_scale;  // After the scale multiplier.
  // In standard deviations of the outcome, and before the scale multiplier.
  double standardised_location;
  double standardised_scale;
  double standardised_tree_mean;
};

class ConditionalDensityEstimator {
 public:
  // Writes the base learners' own distribution for an out-of-fold row, given its index in
  // StackingData::rows and a multiplier of its scale.
  using BaseDistribution = std::function<void(Index index, double scale_multiplier, Mixture& out)>;

  // `responses` and `queries` have an element for each of stacking.rows, with a scale multiplier
  // of 1. Each row counts as `effective_sample_fraction` of an independent one. Returns the best
  // scale multiplier. Called on the main thread. `stacking.rows` must not be empty.
  double fit(const StackingData& stacking, Span<const double> responses,
             Span<const DensityQuery> queries, const Support& support,
             double effective_sample_fraction, const BaseDistribution& base_distribution,
             Runtime& runtime);

  // Replaces `mixture`, the base learners' own distribution, by the pooled one. Uses scratch space.
  void predict(const DensityQuery& query, const LearnerLayout& layout, const Support& support,
               int dependence_id, Mixture& mixture);

  // The columns that the forests read: the location, the scale, each learner's standardised
  // distance from the location, and some features. Valid until the next call.
  const Floats& compute_neighbour_features(const DensityQuery& query, const LearnerLayout& layout);

  void serialize(Archive& archive);

 private:
  void select_features(const StackingData& stacking, Span<const DensityObservation> observations);
  NeighbourTrainingData make_neighbour_data(const StackingData& stacking,
                                            Span<const DensityQuery> queries);
  void fit_histograms(Span<const DensityObservation> observations,
                      Span<const HistogramEntry> entries, const Support& support);
  void fit_forests(const NeighbourTrainingData& data, Span<const DensityObservation> observations,
                   uint64_t seed, Runtime& runtime);
  double fit_pool(const NeighbourTrainingData& data, Span<const DensityObservation> observations,
                  const Support& support, const BaseDistribution& base_distribution,
                  const Runtime& runtime);
  void drop_unused_forests();
  bool add_neighbours(Neighbourhood neighbourhood, const float* features, int dependence_id,
                      HistogramOutput residuals, HistogramOutput responses);
  void add_all_rows(HistogramOutput residuals, HistogramOutput responses) const;
  void recalibrate_kernels(Span<double> masses);

  DensityHyperparameters hyperparameters_;

  bool reads_predictions_ = true;  // Whether the forests read the location, scale and scores.
  Array<int> features_;            // Those that the forests read.
  TargetEncoding encoding_;        // By the mean rank of each level's locations.
  NeighbourForest residual_forest_;
  NeighbourForest response_forest_;

  KernelLayout kernels_;
  // The histograms of all rows.
  Array<double> residual_histogram_;
  Array<double> response_histogram_;
  double max_scale_ = 0;  // Of an out-of-fold row.

  Array<double> pool_weights_;      // For each estimate. See get_estimate_index().
  Array<double> pit_coefficients_;  // See LinearPoolFit. May be empty.

  Floats encoded_features_;
  Floats neighbour_features_;
  Doubles histogram_;
  std::vector<CosineSeries> kernel_cosines_;
  Doubles pit_densities_;
};

}  // namespace metatrees
#endif
