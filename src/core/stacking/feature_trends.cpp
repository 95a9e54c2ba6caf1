#include "stacking/feature_trends.h"

#include <numeric>

#include "regression/trend_forecast.h"
#include "stacking/base_learner_fits.h"

namespace metatrees {
namespace {

// These bound the cost, unless stated otherwise.
struct FeatureTrendOptions {
  Index max_feature_count = 12;  // The most important numeric features.
  Index max_trend_count = 600;   // Features times outputs.
  Index max_row_count = 20000;
  Index max_bin_count = 24;
  Index min_rows_per_bin = 4;  // On average. Leaves degrees of freedom for the overdispersion.
  int overdispersion_iterations = 4;
  Index step_count = 10;  // Of the table, on each side of the range.
};
constexpr FeatureTrendOptions kFeatureTrends;

// A row, for one output. It stands for `count` observations, each of variance 1 / `precision`.
struct WorkingResidual {
  int row;
  double count;
  double precision;
  double value;  // The working response, less the additive model so far.
};

// Several logits are determined only up to a common shift, which this removes.
double get_centred_score(const float* scores, Index output, Index output_count) {
  if (output_count == 1) return scores[0];
  return scores[output] -
         std::accumulate(scores, scores + output_count, 0.0) / static_cast<double>(output_count);
}

// For each output.
std::vector<std::vector<WorkingResidual>> compute_working_residuals(const Dataset& data,
                                                                    const Likelihood& likelihood,
                                                                    const Floats& pilot_scores,
                                                                    const Floats& linear_scores) {
  const Index output_count = likelihood.get_output_count();
  const Index sample_size = std::min(data.row_count, kFeatureTrends.max_row_count);
  std::vector<std::vector<WorkingResidual>> residuals(output_count);
  Floats negative_gradient(output_count);
  Floats curvature(output_count);
  // A sample with the golden ratio as its stride cannot align with a period in the row order.
  constexpr double kGoldenRatio = 0.6180339887498949;
  for (Index i = 0; i < sample_size; ++i) {
    const double fraction = std::fmod(static_cast<double>(i) * kGoldenRatio, 1);
    const auto row = static_cast<int>(sample_size == data.row_count
                                          ? static_cast<double>(i)
                                          : fraction * static_cast<double>(data.row_count));
    const double count = data.observed.get_weight(row);
    if (!(data.get_weight(row) > 0)) continue;
    const float* pilot = &pilot_scores[row * output_count];
    const float* linear = &linear_scores[row * output_count];
    likelihood.compute_loss(data.response, row, pilot, negative_gradient.data(), curvature.data());
    for (Index output = 0; output < output_count; ++output) {
      const double precision = curvature[output] * data.get_weight(row) / count;
      const double value = get_centred_score(pilot, output, output_count) +
                           negative_gradient[output] / curvature[output] -
                           get_centred_score(linear, output, output_count);
      residuals[output].push_back({row, count, precision, value});
    }
  }
  return residuals;
}

// The residuals of one output, in bins of equal width over one feature's range.
class BinnedResiduals {
 public:
  BinnedResiduals(const Dataset& data, const BaseLearnerFits& fits, Index feature,
                  std::vector<WorkingResidual>& residuals)
      : residuals_(residuals),
        bin_count_(std::clamp<Index>(length(residuals) / kFeatureTrends.min_rows_per_bin, 2,
                                     kFeatureTrends.max_bin_count)) {
    const double minimum = fits.feature_minima[feature];
    const double range = fits.feature_maxima[feature] - minimum;
    for (const WorkingResidual& residual : residuals)
      positions_.push_back((data.get_scaled_row(residual.row)[feature] - minimum) / range);
    average_bins();
    for (int iteration = 0; iteration < kFeatureTrends.overdispersion_iterations; ++iteration) {
      if (!increase_overdispersion()) break;
      average_bins();
    }
  }

  // Forecasts the residuals plus `linear_change` over the range, and subtracts from the residuals
  // what the smoother adds to that line.
  std::vector<TrendChange> backfit(double linear_change, Span<const double> target_positions) {
    std::vector<TrendObservation> observations;
    for (const Bin& bin : bins_) {
      if (bin.weight == 0) continue;
      observations.push_back(
          {bin.position, bin.value + linear_change * bin.position, 1 / bin.weight});
    }
    TrendForecast forecast = forecast_trend(observations, target_positions);
    Doubles corrections;
    Index index = 0;
    for (const Bin& bin : bins_) {
      corrections.push_back(
          bin.weight == 0 ? 0 : forecast.smoothed_values[index++] - linear_change * bin.position);
    }
    for (Index i = 0; i < length(residuals_); ++i) residuals_[i].value -= corrections[find_bin(i)];
    return std::move(forecast.changes);
  }

 private:
  struct Bin {
    double weight = 0;
    double position = 0;
    double value = 0;
  };

  Index find_bin(Index i) const {
    return std::min(static_cast<Index>(positions_[i] * static_cast<double>(bin_count_)),
                    bin_count_ - 1);
  }
  double compute_precision(Index i) const {
    return 1 / (1 / residuals_[i].precision + overdispersion_);
  }

  void average_bins() {
    bins_.assign(bin_count_, {});
    for (Index i = 0; i < length(residuals_); ++i) {
      const double weight = residuals_[i].count * compute_precision(i);
      Bin& bin = bins_[find_bin(i)];
      bin.weight += weight;
      bin.position += (positions_[i] - bin.position) * weight / bin.weight;
      bin.value += (residuals_[i].value - bin.value) * weight / bin.weight;
    }
  }

  // The estimator of Paule and Mandel (1982) equates the chi-squared statistic within the bins to
  // its degrees of freedom. This is a Newton step for its reciprocal, which is nearly linear.
  // Returns false if the statistic is not above them.
  bool increase_overdispersion() {
    double degrees_of_freedom = 0;
    double statistic = 0;
    double negative_derivative = 0;
    for (const Bin& bin : bins_) degrees_of_freedom -= bin.weight > 0 ? 1 : 0;
    for (Index i = 0; i < length(residuals_); ++i) {
      const double precision = compute_precision(i);
      const double deviation = residuals_[i].value - bins_[find_bin(i)].value;
      const double term = residuals_[i].count * precision * square(deviation);
      degrees_of_freedom += residuals_[i].count;
      statistic += term;
      negative_derivative += precision * term;
    }
    if (degrees_of_freedom < 1 || statistic <= degrees_of_freedom) return false;
    overdispersion_ += (statistic / degrees_of_freedom - 1) * statistic / negative_derivative;
    return true;
  }

  std::vector<WorkingResidual>& residuals_;
  Index bin_count_;
  Doubles positions_;  // For each residual, from 0 to 1.
  std::vector<Bin> bins_;
  double overdispersion_ = 0;  // Added to the variance of each observation.
};

// In decreasing order of importance.
std::vector<int> select_trend_features(const Dataset& data, const BaseLearnerTraining& training) {
  std::vector<int> features;
  for (const int j : data.find_splittable_features()) {
    const bool varies = training.fits.feature_minima[j] < training.fits.feature_maxima[j];
    if (data.level_counts[j] == 0 && varies) features.push_back(j);
  }
  std::stable_sort(features.begin(), features.end(), [&](int a, int b) {
    return training.feature_importance[a] > training.feature_importance[b];
  });
  const Index max_count =
      std::clamp<Index>(kFeatureTrends.max_trend_count / length(training.fits.null_scores), 1,
                        kFeatureTrends.max_feature_count);
  features.resize(std::min(length(features), max_count));
  return features;
}

// The change in the learner's score for `output`, from the minimum of `feature` to its maximum.
double compute_linear_change(const Dataset& data, const Likelihood& likelihood,
                             const BaseLearnerFits& fits, Index learner, Index feature,
                             Index output) {
  FeatureBlock block;
  block.row_count = 2;
  block.row_stride = data.get_row_stride();
  Floats rows(data.get_scaled_row(0), data.get_scaled_row(1));
  rows.insert(rows.end(), data.get_scaled_row(0), data.get_scaled_row(1));
  rows[feature] = fits.feature_minima[feature];
  rows[block.row_stride + feature] = fits.feature_maxima[feature];
  block.scaled = rows.data();
  LearnerPredictions predictions;
  predictions.reset(block.row_count, fits.null_scores);
  fits.learners[learner].learner->predict(
      block, {likelihood, fits.null_scores, fits.level_counts, kNone, {}}, predictions);
  const Index output_count = likelihood.get_output_count();
  return get_centred_score(&predictions.scores[output_count], output, output_count) -
         get_centred_score(predictions.scores.data(), output, output_count);
}

// The positions of a FeatureTrend's table, without its middle.
Doubles make_target_positions() {
  Doubles positions;
  for (Index step = -kFeatureTrends.step_count; step <= kFeatureTrends.step_count; ++step) {
    const double distance =
        static_cast<double>(step) / static_cast<double>(kFeatureTrends.step_count);
    if (step != 0) positions.push_back(step < 0 ? distance : 1 + distance);
  }
  return positions;
}

FeatureTrend tabulate_trend(Index feature, Index output, std::vector<TrendChange> changes) {
  changes.insert(changes.begin() + kFeatureTrends.step_count, TrendChange{});
  FeatureTrend trend{feature, output, {}, {}};
  for (const TrendChange& change : changes) {
    trend.means.push_back(static_cast<float>(change.mean));
    trend.standard_deviations.push_back(static_cast<float>(std::sqrt(change.variance)));
  }
  return trend;
}

}  // namespace

double FeatureTrend::interpolate(const Floats& values, double distance) {
  const Index last = length(values) - 1;
  const double position = (std::clamp(distance, -1.0, 1.0) + 1) / 2 * static_cast<double>(last);
  const Index index = std::min(static_cast<Index>(position), last - 1);
  const double fraction = position - static_cast<double>(index);
  return values[index] + fraction * (values[index + 1] - values[index]);
}

void FeatureTrend::serialize(Archive& archive) {
  archive.field("feature", feature);
  archive.field("output", output);
  archive.field("means", means);
  archive.field("standard_deviations", standard_deviations, length(means));
}

std::vector<FeatureTrend> fit_feature_trends(const Dataset& data, const Likelihood& likelihood,
                                             const BaseLearnerTraining& training,
                                             Runtime& runtime) {
  const LearnerLayout layout = training.fits.get_layout();
  const Index pilot = layout.find_learner(&LearnerCapabilities::is_pilot);
  const Index linear = layout.find_learner(&LearnerCapabilities::is_parametric);
  if (likelihood.get_link() == Link::kIdentity || pilot == kNone || linear == kNone) return {};
  const std::vector<int> features = select_trend_features(data, training);
  const Doubles target_positions = make_target_positions();
  std::vector<std::vector<WorkingResidual>> residuals = compute_working_residuals(
      data, likelihood, training.out_of_fold[pilot].scores, training.out_of_fold[linear].scores);
  std::vector<FeatureTrend> trends(residuals.size() * features.size());
  runtime.parallel_for(length(residuals), [&](Index output, int) {
    for (Index k = 0; k < length(features); ++k) {
      const double linear_change =
          compute_linear_change(data, likelihood, training.fits, linear, features[k], output);
      BinnedResiduals bins(data, training.fits, features[k], residuals[output]);
      trends[output * length(features) + k] =
          tabulate_trend(features[k], output, bins.backfit(linear_change, target_positions));
    }
  });
  return trends;
}

}  // namespace metatrees
