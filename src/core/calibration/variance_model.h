// Where a continuous outcome's variance is estimated. In standard deviations of the outcome, each
// of the meta-trees' components is moved and rescaled to
//
//   location = stacked location + spread * (its location - the components' mean)
//   scale^2  = within_weight * its scale^2 + intercept + model_weight * model variance
//              + between_learner_weight * between-learner variance + out-of-distribution variance.
//
// With random effects, all but the last term are scaled by the row's variance ratio.
// The coefficients for a new observation maximise the likelihood of the out-of-fold rows
// (variance_objective.h). Those for its mean are derived, since no row shows its mean.
#ifndef METATREES_CALIBRATION_VARIANCE_MODEL_H
#define METATREES_CALIBRATION_VARIANCE_MODEL_H
#include "calibration/calibrator.h"

namespace metatrees {

// One row's stacked location, and the quantities that predict its variance.
struct VarianceFeatures {
  double location = 0;  // With the extrapolation term.
  double extrapolation_term = 0;
  TreeMoments trees;
  double tree_weight = 0;
  double model_variance = 0;            // The learners' own posterior variance.
  double between_learner_variance = 0;  // Of their scores, weighted as they are stacked.
  // For a row whose model variance exceeds that of nearly every out-of-fold row.
  double out_of_distribution_variance = 0;
  // As in EffectPrediction.
  double variance_ratio = 1;
  double noise_fraction = 1;
};

struct VarianceCoefficients {
  double spread = 1;
  double within_weight = 1;
  double intercept = 0;
  double model_weight = 0;
  double between_learner_weight = 0;

  // The part of a component's squared scale that does not come from the component.
  double compute_added_variance(const VarianceFeatures& row) const {
    return row.variance_ratio * (intercept + model_weight * row.model_variance +
                                 between_learner_weight * row.between_learner_variance) +
           row.out_of_distribution_variance;
  }
  double compute_total_scale(const VarianceFeatures& row) const {
    return std::sqrt(row.variance_ratio * (within_weight * row.trees.within_variance +
                                           square(spread) * row.trees.between_variance) +
                     compute_added_variance(row));
  }
  VarianceCoefficients multiply_scale(double factor) const {
    const double squared = factor * factor;
    return {spread * factor, within_weight * squared, intercept * squared, model_weight * squared,
            between_learner_weight * squared};
  }
  void serialize(Archive& archive);
};

// For one outcome.
struct VarianceModel {
  VarianceCoefficients observation;
  VarianceCoefficients mean;
  // The final fit's error over that of the out-of-fold predictions.
  double final_error_ratio = 1;
  double max_training_model_variance = 0;
  double out_of_distribution_weight = 0;

  // Returns the features of the out-of-fold rows that it was fitted to, the first of stacking.rows.
  std::vector<VarianceFeatures> fit(const StackingData& stacking, const Stacker& stacker,
                                    Index outcome);
  // Fits only the coefficients for an observation again, to other rows.
  void refit_observation(const StackingData& stacking, Index outcome);
  VarianceFeatures compute_features(const RowPrediction& prediction, const LearnerLayout& layout,
                                    Index outcome) const;
  void serialize(Archive& archive);
};

// The residual of an out-of-fold row, in standard deviations of the outcome.
double compute_standardised_residual(const StackingData& stacking, const OutOfFoldRow& row,
                                     Index outcome, double location);

// The fraction of an independent row that each out-of-fold row is worth: the inverse of the design
// effect (Kish, 1965) of the residuals' signs. `features` is as from VarianceModel::fit().
double estimate_effective_sample_fraction(const StackingData& stacking,
                                          const std::vector<VarianceFeatures>& features,
                                          Index outcome);

}  // namespace metatrees
#endif
