// The predictive distribution of continuous outcomes:
//
//   1. The meta-trees' Student components are recentred on the stacked location and rescaled by
//      each outcome's VarianceModel.
//   2. For several outcomes, the components' correlations are shrunk towards those of the
//      residuals, and their tails may be lightened.
//
// For one outcome, continuous_density.cpp continues:
//
//   3. That mixture is pooled with a conditional density estimate from the out-of-fold residuals.
//      A SmoothDensity replaces the pool if it predicts the out-of-fold rows as well.
//   4. Any log link is inverted, and the components of the TailModel are added.
//   5. The result is restricted to the outcome's Support, and tilted so that means balance.
//   6. On many rows, a MeanSurrogate is distilled from those means, and then defines them.
#ifndef METATREES_CALIBRATION_CONTINUOUS_CALIBRATOR_H
#define METATREES_CALIBRATION_CONTINUOUS_CALIBRATOR_H
#include "calibration/conditional_density.h"
#include "calibration/inverse_link.h"
#include "calibration/level_shifts.h"
#include "calibration/mean_balance.h"
#include "calibration/mean_surrogate.h"
#include "calibration/smooth_density.h"
#include "calibration/tail_model.h"
#include "calibration/variance_model.h"
#include "distributions/component_merger.h"

namespace metatrees {

class ContinuousCalibrator : public Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override;
  void configure(Archive& settings) override;
  void serialize(Archive& archive) override;
  void fit(const StackingData& stacking, const CalibrationContext& context,
           Runtime& runtime) override;
  void balance_in_sample(const StackingData& stacking, const BaseLearnerFits& fits,
                         const CalibrationContext& context, Runtime& runtime) override;
  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override;
  RowMoments predict_moments(const RowPrediction& prediction, const CalibrationContext& context,
                             int dependence_id) override;
  void finalise(const CalibrationContext& context, PredictionTarget target, int imputation_count,
                Mixture& mixture) override;

 private:
  Index get_outcome_count() const { return length(variance_models_); }
  bool has_density() const { return has_conditional_density_ || has_smooth_density_; }
  void serialize_settings(Archive& archive);

  void estimate_residual_correlations(const StackingData& stacking,
                                      const std::vector<std::vector<VarianceFeatures>>& features);
  double compute_joint_log_score(const StackingData& stacking, const CalibrationContext& context);
  void select_joint_shape(const StackingData& stacking, const CalibrationContext& context);

  // These are in continuous_density.cpp.
  void fit_density(const StackingData& stacking, const CalibrationContext& context,
                   double effective_sample_fraction, Runtime& runtime);
  std::vector<DensityObservation> make_observations(const StackingData& stacking,
                                                    const CalibrationContext& context);
  void fit_conditional_density(const StackingData& stacking, const CalibrationContext& context,
                               double effective_sample_fraction, Runtime& runtime);
  void select_smooth_density(const StackingData& stacking, const CalibrationContext& context,
                             double effective_sample_fraction, Runtime& runtime);
  void fit_means(const StackingData& stacking, const CalibrationContext& context,
                 Span<const DensityObservation> observations, double effective_sample_fraction,
                 const Runtime& runtime);
  SurrogateQuery make_surrogate_query(const RowPrediction& prediction,
                                      const CalibrationContext& context, bool is_final_fit);
  void predict_final(const RowPrediction& prediction, const CalibrationContext& context,
                     int dependence_id, Mixture& out);
  LocationScale get_smooth_location(const RowPrediction& prediction,
                                    const CalibrationContext& context) const;
  void predict_density(const RowPrediction& prediction, const CalibrationContext& context,
                       int dependence_id, const HistogramEntry& own_entry, Mixture& out);

  // These set the row and the coefficients that the next three use.
  void load_row(const RowPrediction& prediction, const LearnerLayout& layout,
                double unforeseen_offset = 0);
  void use_observation_coefficients(double scale_multiplier, bool is_final_fit);
  void use_mean_coefficients();  // Replaces an observation's.

  void recentre_components(const TreeComponents& components, const Likelihood& likelihood,
                           bool is_mean, Mixture& out) const;
  DensityQuery make_density_query(const RowPrediction& prediction,
                                  const Likelihood& likelihood) const;
  void predict_base_distribution(const RowPrediction& prediction, const Likelihood& likelihood,
                                 Mixture& out);

  Support support_;
  LogLink link_;
  Support link_support_;  // Derived from those two.
  LevelShifts level_shifts_;
  std::vector<VarianceModel> variance_models_;
  double added_inverse_df_ = 0;  // For the error in the estimated variance.
  Doubles typical_errors_;       // For each outcome: an upper quantile of the absolute residuals.
  Doubles residual_correlations_;
  double correlation_shrinkage_ = 0;
  double inverse_df_multiplier_ = 1;
  double scale_multiplier_ = 1;
  bool rounds_df_ = true;  // False in fits of formats 1 and 2.
  bool has_conditional_density_ = false;
  ConditionalDensityEstimator conditional_density_;
  bool has_smooth_density_ = false;  // At most one of the two densities is present.
  SmoothDensity smooth_density_;
  double max_link_residual_ = 0;        // Of an out-of-fold row of the bulk.
  double first_time_step_ = kInfinity;  // Of an out-of-fold row, if they have times.
  TailModel tail_;
  MeanBalance balance_;
  MeanSurrogate mean_surrogate_;

  std::vector<VarianceFeatures> row_features_;
  double row_offset_ = 0;
  std::vector<VarianceCoefficients> coefficients_;
  InverseLinkMapper inverse_link_;
  ComponentMerger merger_;
  Doubles lattice_points_;
  Mixture scratch_;
};

}  // namespace metatrees
#endif
