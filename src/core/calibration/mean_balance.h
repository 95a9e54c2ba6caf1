// Makes the means of a continuous outcome balance (Wuthrich, 2020): they add up to the responses,
// overall and along the prediction. A density estimate does not ensure that, since its tails hardly
// affect its scores. Each mixture is tilted (distributions/tilt.h), by an amount that is linear in
// its distance from the overall mean.
#ifndef METATREES_CALIBRATION_MEAN_BALANCE_H
#define METATREES_CALIBRATION_MEAN_BALANCE_H
#include "calibration/calibrator.h"
#include "calibration/support.h"

namespace metatrees {

class MeanBalance {
 public:
  // Writes the untilted distribution of stacking.rows[index].
  using RowDistribution = std::function<void(Index index, Mixture& out)>;

  // Both steps predict only this many of `row_count` rows, the first.
  static Index get_sample_size(Index row_count);

  // `locations` approximate the means of all of stacking.rows. Their residuals are the control
  // variate that extends the balance from the sample to all rows. Returns the moments of each
  // row of the sample: its mean after the tilt, and if it `needs_variances` its variance before.
  std::vector<RowMoments> fit(const StackingData& stacking, Span<const double> locations,
                              const RowDistribution& predict_row, bool needs_variances,
                              const Runtime& runtime);
  // Whether the residuals are large enough, beside the distance from the mean response to a bound,
  // for a change in their scale to unbalance the means. Follows fit().
  bool is_near_bound(const Support& support) const;

  // Moves the balance from the out-of-fold means to the tilted in-sample `means` of the sample.
  // Follows fit(), and returns the change in the average mean.
  double correct_in_sample(const StackingData& stacking, Span<const double> means);
  void apply(Mixture& mixture) const;
  void serialize(Archive& archive);

 private:
  // The mean residual of all rows, given the `residuals` of the sample.
  double estimate_imbalance(const StackingData& stacking, const Doubles& residuals) const;

  double centre_ = 0;  // The mean response.
  double intercept_ = 0;
  double slope_ = 0;

  // From fit().
  double sensitivity_ = 0;       // The average derivative of a mean in the tilt.
  Array<double> controls_;       // For the sample. Their mean over the training rows is 0.
  double control_variance_ = 0;  // Over all out-of-fold rows.
};

}  // namespace metatrees
#endif
