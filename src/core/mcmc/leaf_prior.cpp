#include "mcmc/leaf_prior.h"

#include "conjugate/gaussian.h"
#include "distributions/student.h"
#include "mcmc/tree_evidence.h"

namespace metatrees {
namespace {

double compute_student_quantile(double probability, double df) {
  Mixture standard_student;
  standard_student.add_component(ComponentFamily::kStudent, {df, 0, 1}, 1);
  StudentMixture distribution;
  distribution.set_mixture(standard_student);
  return distribution.quantile(probability);
}

Doubles make_diagonal_matrix(const Doubles& diagonal) {
  Doubles matrix(diagonal.size() * diagonal.size());
  for (size_t j = 0; j < diagonal.size(); ++j) matrix[j * (diagonal.size() + 1)] = diagonal[j];
  return matrix;
}

// Maps integer coordinates to priors. Apart from kZeroSlopes, a coordinate is a base-2 logarithm.
class GaussianPriorGrid {
 public:
  enum Coordinate {
    kNoiseVariance,
    kInterceptPrecision,
    kSlopePrecision,
    kZeroSlopes,  // The prior mean: 0 for the regression on all rows, 1 for zero slopes.
    kDf,
    kFirstSlope  // One coordinate per slope follows. Each step multiplies its precision by 4.
  };
  struct Range {
    int min;
    int max;
  };

  GaussianPriorGrid(const TreeTrainingData& data, Index regressor_count,
                    const Doubles& outcome_means, const Doubles& outcome_sds)
      : regressor_count_(regressor_count),
        outcome_count_(length(outcome_means)),
        zero_slope_mean_(regressor_count * outcome_count_) {
    for (Index d = 0; d < outcome_count_; ++d) {
      zero_slope_mean_[d * regressor_count] = outcome_means[d];
    }
    fit_pooled_regression(data, outcome_sds);
    if (!is_tunable()) {
      std::fill(noise_covariance_.begin(), noise_covariance_.end(), 0.0);
      for (Index d = 0; d < outcome_count_; ++d) noise_variance_at(d) = square(outcome_sds[d]);
    }
    if (is_small_sample()) inflate_noise_covariance();
  }

  bool is_tunable() const { return sample_size_ >= kMinTuningSampleSize; }

  // The gain in log evidence that a step needs. Chance gains are larger in small samples.
  double get_min_gain() const { return is_small_sample() ? kMinSmallSampleGain : kMinGain; }

  std::vector<int> get_default_position() const {
    std::vector<int> position(kFirstSlope + regressor_count_ - 1);
    position[kZeroSlopes] = get_range(kZeroSlopes).min;
    position[kNoiseVariance] = is_small_sample() ? 1 : 0;
    return position;
  }

  Range get_range(Index coordinate) const {
    switch (coordinate) {
      case kNoiseVariance:
        return kNoiseVarianceRange;
      case kInterceptPrecision:
        return kInterceptPrecisionRange;
      case kSlopePrecision:
        return kSlopePrecisionRange;
      case kZeroSlopes: {
        // With few rows per regressor, centring on the pooled regression would use the data twice.
        const bool requires_zero_slopes =
            sample_size_ < kMinRowsPerRegressor * static_cast<double>(regressor_count_);
        return {requires_zero_slopes ? 1 : 0, 1};
      }
      case kDf:
        return is_small_sample() ? kFixedRange : kDfRange;
      default:
        return sample_size_ < kMinPerSlopeSampleSize ? kFixedRange : kPerSlopeRange;
    }
  }

  // At the origin, the intercept has precision 1/4, each slope has precision 1/2, and the prior
  // noise variance is half that of the pooled regression.
  GaussianPrior make_prior(const std::vector<int>& position) const {
    Doubles precisions{std::ldexp(1, position[kInterceptPrecision] - 2)};
    for (Index slope = 0; slope + 1 < regressor_count_; ++slope) {
      const int exponent = position[kSlopePrecision] - 1 + 2 * position[kFirstSlope + slope];
      precisions.push_back(std::ldexp(1, exponent));
    }
    const double student_df = std::ldexp(kMinDf, position[kDf]);
    GaussianPrior prior;
    prior.mean = position[kZeroSlopes] == 0 ? pooled_coefficients_ : zero_slope_mean_;
    prior.precision = make_diagonal_matrix(precisions);
    prior.df = student_df + static_cast<double>(outcome_count_ - 1);
    prior.scale = noise_covariance_;
    const double scale_factor = student_df * std::ldexp(1, position[kNoiseVariance] - 1);
    for (double& entry : prior.scale) entry *= scale_factor;
    prior.grid_position = position;
    return prior;
  }

 private:
  // These constants were chosen empirically.
  static constexpr double kMinDf = 4;
  static constexpr double kMinTuningSampleSize = 10;
  static constexpr double kMinPerSlopeSampleSize = 30;
  static constexpr double kMinLargeSampleSize = 100;
  static constexpr double kMinRowsPerRegressor = 10;
  static constexpr double kMinGain = 1;
  static constexpr double kMinSmallSampleGain = 2;
  static constexpr Range kFixedRange{0, 0};
  static constexpr Range kNoiseVarianceRange{-24, 2};
  static constexpr Range kInterceptPrecisionRange{-24, 2};
  static constexpr Range kSlopePrecisionRange{-24, 6};
  static constexpr Range kDfRange{0, 4};
  static constexpr Range kPerSlopeRange{-6, 6};
  // The pooled regression: its prior scale as a fraction of each outcome's variance, the lower
  // limit of its residual df as a fraction of the sample size, and a ridge factor for its
  // variances.
  static constexpr double kPooledScaleFraction = 1e-3;
  static constexpr double kMinResidualDfFraction = 0.25;
  static constexpr double kDiagonalInflation = 1.001;

  bool is_small_sample() const { return sample_size_ < kMinLargeSampleSize; }
  double& noise_variance_at(Index outcome) {
    return noise_covariance_[outcome * (outcome_count_ + 1)];
  }

  // Sets sample_size_, pooled_coefficients_ and noise_covariance_ from one regression on all rows.
  void fit_pooled_regression(const TreeTrainingData& data, const Doubles& outcome_sds) {
    Doubles prior_scales;
    for (const double sd : outcome_sds) prior_scales.push_back(kPooledScaleFraction * square(sd));
    const auto family = make_gaussian_family(
        zero_slope_mean_, make_diagonal_matrix(Doubles(regressor_count_, 1)),
        static_cast<double>(outcome_count_), make_diagonal_matrix(prior_scales));
    Doubles statistics(family->get_statistics_size());
    std::vector<int> rows = make_index_sequence(data.get_row_count());
    family->add_rows(data.records, rows, statistics.data());
    sample_size_ = statistics[0];

    const Doubles posterior = family->compute_hyperparameters(statistics.data());
    pooled_coefficients_.assign(posterior.begin(),
                                posterior.begin() + regressor_count_ * outcome_count_);
    noise_covariance_.assign(posterior.end() - outcome_count_ * outcome_count_, posterior.end());
    const double residual_df = std::max(sample_size_ - static_cast<double>(regressor_count_),
                                        kMinResidualDfFraction * sample_size_);
    for (double& entry : noise_covariance_) entry /= residual_df;
    // Keeps the covariance positive definite even if the regression fits exactly.
    for (Index d = 0; d < outcome_count_; ++d) {
      noise_variance_at(d) =
          kDiagonalInflation * noise_variance_at(d) + square(outcome_sds[d] / (sample_size_ + 2));
    }
  }

  // A prior estimated from the data must not add information. After this inflation, the 95%
  // prediction interval of a single leaf equals the classical Student t interval.
  void inflate_noise_covariance() {
    constexpr double kUpperProbability = 0.975;
    const double n = std::max(sample_size_, 2.0);
    const double squared_quantile_ratio =
        square(compute_student_quantile(kUpperProbability, n - 1) /
               compute_student_quantile(kUpperProbability, n + kMinDf));
    const double factor = (squared_quantile_ratio * (n + kMinDf) - (n - 1)) / kMinDf * n / (n - 1);
    for (double& entry : noise_covariance_) entry *= factor;
  }

  Index regressor_count_;
  Index outcome_count_;
  double sample_size_ = 0;  // The total weight of the rows.
  Doubles zero_slope_mean_;
  Doubles pooled_coefficients_;
  Doubles noise_covariance_;
};

}  // namespace

// The grid is discrete and each step needs a minimum gain, so the result is insensitive to rounding
// error.
GaussianPrior tune_gaussian_prior(const TreeTrainingData& data, Index regressor_count,
                                  const Doubles& outcome_means, const Doubles& outcome_sds,
                                  const std::vector<TreeStructures>& pilot_trees, double split_prob,
                                  std::vector<int> grid_position, const Runtime& runtime) {
  using Grid = GaussianPriorGrid;
  const Grid grid(data, regressor_count, outcome_means, outcome_sds);
  if (grid_position.empty() || !grid.is_tunable()) grid_position = grid.get_default_position();
  if (pilot_trees.empty() || !grid.is_tunable()) return grid.make_prior(grid_position);

  const auto make_family = [&](const std::vector<int>& position) {
    const GaussianPrior prior = grid.make_prior(position);
    return make_gaussian_family(prior.mean, prior.precision, prior.df, prior.scale);
  };
  const auto initial_family = make_family(grid_position);
  const TreeEvidence evidence(pilot_trees, data, *initial_family, split_prob, runtime);
  double max_log_evidence = evidence.compute_mean_log_evidence(*initial_family);

  // Steps along one coordinate while the evidence improves. Returns whether it moved.
  const auto search_direction = [&](Index coordinate, int direction) {
    const Grid::Range range = grid.get_range(coordinate);
    bool has_moved = false;
    std::vector<int> candidate = grid_position;
    while (true) {
      candidate[coordinate] += direction;
      if (candidate[coordinate] < range.min || candidate[coordinate] > range.max) break;
      const double log_evidence = evidence.compute_mean_log_evidence(*make_family(candidate));
      if (!(log_evidence > max_log_evidence + grid.get_min_gain())) break;
      max_log_evidence = log_evidence;
      grid_position = candidate;
      has_moved = true;
    }
    return has_moved;
  };
  std::vector<Index> schedule{Grid::kZeroSlopes, Grid::kSlopePrecision, Grid::kInterceptPrecision,
                              Grid::kNoiseVariance};
  for (Index j = Grid::kDf; j < length(grid_position); ++j) schedule.push_back(j);
  schedule.insert(schedule.end(),
                  {Grid::kNoiseVariance, Grid::kInterceptPrecision, Grid::kSlopePrecision});
  for (const Index coordinate : schedule) {
    const bool has_decreased = search_direction(coordinate, -1);
    if (!has_decreased) search_direction(coordinate, 1);
  }

  GaussianPrior prior = grid.make_prior(grid_position);
  prior.log_evidence = max_log_evidence;
  return prior;
}

}  // namespace metatrees
