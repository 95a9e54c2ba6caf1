#include "distributions/covariance.h"

#include "common/special.h"
#include "distributions/student.h"

namespace metatrees {
namespace {

// Sigma_21 = Sigma_11 B, where Sigma_11 is inverse gamma and the regression coefficient B has an
// independent t distribution. The trapezoidal rule over log Sigma_11 turns the product into a t
// mixture, and converges geometrically.
class CovarianceDistribution : public StudentMixture {
 public:
  void set_mixture(const Mixture& mixture) override {
    // All chosen empirically.
    constexpr double kLogDensityRange = 24;
    constexpr double kMaxLowerRange = 100;
    constexpr double kStepInSds = 0.7;
    constexpr double kMaxStepCount = 20000;

    const double* parameters = mixture[0];
    df_ = parameters[0];
    scale_11_ = parameters[1];
    scale_21_ = parameters[2];
    scale_22_ = parameters[3];
    const double shape = (df_ - 1) / 2;
    const double coefficient = scale_21_ / scale_11_;
    const double residual_scale =
        std::max(scale_22_ - coefficient * scale_21_, scale_22_ * kEpsilon);
    const double coefficient_squared_scale = residual_scale / (scale_11_ * df_);

    // With Sigma_11 = scale_11_ / (2 shape) exp(-t), t has the log density shape (t - expm1(t)).
    // The nodes cover the range in which that is above -kLogDensityRange.
    const double linear_range = kLogDensityRange / shape;
    const double range = std::sqrt(2 * linear_range) + linear_range;
    const double lower = -std::min(range, kMaxLowerRange);
    const double upper = std::log1p(range);
    // The step resolves both the density of t and the shift of each component with t.
    const double precision =
        shape + 4 + square(coefficient) / coefficient_squared_scale * (1 + 20 / df_);
    const double step = kStepInSds / std::sqrt(precision);
    const int step_count = static_cast<int>(std::min((upper - lower) / step, kMaxStepCount)) + 1;

    quadrature_mixture_.clear();
    for (int i = 0; i <= step_count; ++i) {
      const double t = lower + (upper - lower) * i / step_count;
      const double sigma_11 = scale_11_ / (2 * shape) * std::exp(-t);
      const double log_weight = shape * (t - std::expm1(t));
      quadrature_mixture_.add_component(
          ComponentFamily::kStudent,
          {df_, sigma_11 * coefficient, square(sigma_11) * coefficient_squared_scale}, log_weight);
    }
    softmax(quadrature_mixture_.weights);
    StudentMixture::set_mixture(quadrature_mixture_);
  }

  LocationScale estimate_location_scale() override {
    return {scale_21_ / df_, std::sqrt((square(scale_21_) + scale_11_ * scale_22_) / df_) / df_};
  }
  double mean() override { return df_ > 3 ? scale_21_ / (df_ - 3) : kNaN; }
  double variance() override {
    const double m = df_ - 2;  // df minus the dimension.
    if (!(m > 3)) return kInfinity;
    return ((m + 1) * square(scale_21_) + (m - 1) * scale_11_ * scale_22_) /
           (m * square(m - 1) * (m - 3));
  }

 private:
  double df_ = 0;
  double scale_11_ = 0;
  double scale_21_ = 0;
  double scale_22_ = 0;
  Mixture quadrature_mixture_;
};

}  // namespace

std::unique_ptr<ContinuousDistribution> make_covariance_distribution() {
  return std::make_unique<CovarianceDistribution>();
}

}  // namespace metatrees
