#include "calibration/mean_balance.h"

#include <map>

#include "distributions/student.h"
#include "distributions/tilt.h"

namespace metatrees {
namespace {

// The slope is 0 unless its squared z-score exceeds this, and is shrunk beyond that.
constexpr double kMinSquaredSlopeZ = 4;

// In standard deviations of the residuals. The effect of a scale on a mean, relative to its
// distance from a bound, is of the order of the inverse square of that distance. Chosen
// empirically.
constexpr double kMaxBoundDistance = 6;
// These bound the cost. Chosen empirically.
constexpr Index kMinBalanceSampleSize = 1000;
constexpr Index kRowsPerBalanceRow = 5;

struct BalanceRow {
  double weight;
  int dependence_id;
  double residual;
  double sensitivity;  // The derivative of the mean in the tilt.
  double distance;     // The score of the overall mean.
  double scale;
};

double compute_mean_response(const Response& response) {
  const double total_weight = response.compute_total_weight();
  double shift = 0;
  for (Index row = 0; row < response.row_count; ++row)
    shift +=
        response.get_weight(row) / total_weight * (response.get_value(row) - response.get_value(0));
  return response.get_value(0) + shift;
}

// The regression of the standardised residuals on the distance, shrunk by its cluster-robust
// standard error.
double estimate_balance_slope(const std::vector<BalanceRow>& rows) {
  double total_weight = 0;
  double mean_distance = 0;
  for (const BalanceRow& row : rows) {
    total_weight += row.weight;
    mean_distance += row.weight * row.distance;
  }
  mean_distance /= total_weight;
  std::map<int, double> cluster_scores;
  double score = 0;
  double information = 0;
  double independent_variance = 0;
  for (const BalanceRow& row : rows) {
    if (!(row.scale > 0)) continue;
    const double regressor = (row.distance - mean_distance) / row.scale;
    cluster_scores[row.dependence_id] += row.weight * regressor * row.residual;
    score += row.weight * regressor * row.residual;
    independent_variance += row.weight * square(regressor * row.residual);
    information += row.weight * regressor * row.sensitivity * (row.distance - mean_distance);
  }
  double variance = 0;
  for (const auto& [id, cluster_score] : cluster_scores) variance += square(cluster_score);
  const double threshold = kMinSquaredSlopeZ * std::max(variance, independent_variance);
  if (!(square(score) > threshold && information > 0)) return 0;
  return score / information * (1 - threshold / square(score));
}

// The weighted least squares line through pairs (x, y). Its value at the known mean of x is the
// regression estimator of the mean of y (Cochran, 1977).
class RegressionEstimator {
 public:
  void add_row(double weight, double x, double y) {
    weight_ += weight;
    x_sum_ += weight * x;
    y_sum_ += weight * y;
    xx_sum_ += weight * x * x;
    xy_sum_ += weight * x * y;
  }
  double get_sample_mean() const { return y_sum_ / weight_; }
  // For a known mean of 0. The slope shrinks if the variance of x is below `min_x_variance`.
  double estimate_mean(double min_x_variance = 0) const {
    const double scatter = std::max(xx_sum_ - x_sum_ * x_sum_ / weight_, weight_ * min_x_variance);
    const double slope = scatter > 0 ? (xy_sum_ - x_sum_ * y_sum_ / weight_) / scatter : 0;
    return (y_sum_ - slope * x_sum_) / weight_;
  }

 private:
  double weight_ = 0;
  double x_sum_ = 0;
  double y_sum_ = 0;
  double xx_sum_ = 0;
  double xy_sum_ = 0;
};

struct ControlVariates {
  Doubles values;
  double variance;
};

// The residuals of the first `count` of `locations`, minus their mean over all training rows.
ControlVariates make_control_variates(const StackingData& stacking, Span<const double> locations,
                                      double mean_response, Index count) {
  RegressionEstimator estimator;
  Doubles residuals;
  for (Index i = 0; i < stacking.rows.size; ++i) {
    const double response = stacking.data.observed.get_value(stacking.rows[i].row);
    residuals.push_back(response - locations[i]);
    estimator.add_row(stacking.rows[i].weight, response - mean_response, residuals.back());
  }
  const double mean =
      stacking.is_subsample ? estimator.estimate_mean() : estimator.get_sample_mean();
  double total_weight = 0;
  double sum_of_squares = 0;
  for (Index i = 0; i < stacking.rows.size; ++i) {
    residuals[i] -= mean;
    total_weight += stacking.rows[i].weight;
    sum_of_squares += stacking.rows[i].weight * square(residuals[i]);
  }
  residuals.resize(count);
  return {std::move(residuals), sum_of_squares / total_weight};
}

}  // namespace

Index MeanBalance::get_sample_size(Index row_count) {
  return std::min(std::max(row_count / kRowsPerBalanceRow, kMinBalanceSampleSize), row_count);
}

std::vector<RowMoments> MeanBalance::fit(const StackingData& stacking, Span<const double> locations,
                                         const RowDistribution& predict_row, bool needs_variances,
                                         const Runtime& runtime) {
  const Index sample_size = get_sample_size(stacking.rows.size);
  centre_ = compute_mean_response(stacking.data.observed);
  ControlVariates controls = make_control_variates(stacking, locations, centre_, sample_size);
  controls_ = std::move(controls.values);
  control_variance_ = controls.variance;
  std::vector<BalanceRow> rows;
  std::vector<RowMoments> row_moments;
  const std::unique_ptr<Distribution> distribution = make_distribution(ComponentFamily::kStudent);
  Mixture mixture;
  for (Index i = 0; i < sample_size; ++i) {
    runtime.check_cancelled();
    mixture.clear();
    predict_row(i, mixture);
    const ApproximateMoments moments(mixture);
    const double mean = compute_mixture_mean(mixture);
    distribution->set_mixture(mixture);
    row_moments.push_back({mean, needs_variances ? distribution->variance() : kNaN});
    tilt_mixture(moments, kMaxTilt, mixture);
    BalanceRow& row = rows.emplace_back();
    row.weight = stacking.rows[i].weight;
    row.dependence_id = stacking.rows[i].dependence_id;
    row.residual = stacking.data.observed.get_value(stacking.rows[i].row) - mean;
    row.sensitivity = (compute_mixture_mean(mixture) - mean) / kMaxTilt;
    row.distance = moments.compute_score(centre_);
    row.scale = moments.scale;
  }
  slope_ = estimate_balance_slope(rows);
  Doubles residuals;
  double total_weight = 0;
  for (const BalanceRow& row : rows) {
    residuals.push_back(row.residual - row.sensitivity * slope_ * row.distance);
    total_weight += row.weight;
    sensitivity_ += row.weight * row.sensitivity;
  }
  sensitivity_ /= total_weight;
  if (sensitivity_ > 0) intercept_ = estimate_imbalance(stacking, residuals) / sensitivity_;

  for (Index i = 0; i < sample_size; ++i) {
    const double tilt = std::clamp(intercept_ + slope_ * rows[i].distance, -kMaxTilt, kMaxTilt);
    row_moments[i].mean += tilt * rows[i].sensitivity;
  }
  return row_moments;
}

// A sample that misses the largest residuals cannot show how they regress on their controls. The
// regression is therefore of the differences, and shrinks to the difference estimator.
double MeanBalance::estimate_imbalance(const StackingData& stacking,
                                       const Doubles& residuals) const {
  RegressionEstimator estimator;
  for (Index i = 0; i < length(residuals); ++i)
    estimator.add_row(stacking.rows[i].weight, controls_[i], residuals[i] - controls_[i]);
  return estimator.estimate_mean(control_variance_);
}

bool MeanBalance::is_near_bound(const Support& support) const {
  const double distance = std::min(centre_ - support.lower, support.upper - centre_);
  return distance < kMaxBoundDistance * std::sqrt(control_variance_);
}

double MeanBalance::correct_in_sample(const StackingData& stacking, Span<const double> means) {
  Doubles residuals;
  for (Index i = 0; i < means.size; ++i)
    residuals.push_back(stacking.data.observed.get_value(stacking.rows[i].row) - means[i]);
  if (!(sensitivity_ > 0)) return 0;
  const double imbalance = estimate_imbalance(stacking, residuals);
  intercept_ += imbalance / sensitivity_;
  return imbalance;
}

void MeanBalance::apply(Mixture& mixture) const {
  if (intercept_ == 0 && slope_ == 0) return;
  const ApproximateMoments moments(mixture);
  const double tilt = intercept_ + slope_ * moments.compute_score(centre_);
  tilt_mixture(moments, tilt, mixture);
}

void MeanBalance::serialize(Archive& archive) {
  archive.field("centre", centre_);
  archive.field("intercept", intercept_);
  archive.field("slope", slope_);
}

}  // namespace metatrees
