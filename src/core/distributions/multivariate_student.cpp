#include "distributions/multivariate_student.h"

#include <numeric>

#include "common/dense.h"
#include "common/special.h"
#include "distributions/distribution.h"

namespace metatrees {
namespace {

constexpr Index kRegionDrawCount = 64 * kPointBlockSize;  // Chosen empirically.

// The parameters of a kStudent component, by name.
struct MultivariateParameters {
  double df;
  const double* location;
  const double* scale_matrix;

  MultivariateParameters(const double* parameters, Index dimension)
      : df(parameters[0]), location(parameters + 1), scale_matrix(parameters + 1 + dimension) {}
};

double compute_log_determinant(const double* triangular, Index dimension) {
  double sum = 0;
  for (Index j = 0; j < dimension; ++j) sum += std::log(triangular[j * dimension + j]);
  return sum;
}

double compute_beta_quantile(double probability, double alpha, double beta) {
  Mixture mixture;
  mixture.add_component(ComponentFamily::kBeta, {alpha, beta}, 1);
  const auto distribution = make_distribution(ComponentFamily::kBeta);
  distribution->set_mixture(mixture);
  return distribution->quantile(probability);
}

}  // namespace

void MultivariateStudentMixture::set_mixture(const Mixture& mixture) {
  mixture_ = &mixture;
  dimension_ = mixture.get_dimension();
  cumulative_weights_.resize(mixture.size());
  std::partial_sum(mixture.weights.begin(), mixture.weights.end(), cumulative_weights_.begin());
  standardised_point_.resize(dimension_);
  cholesky_factors_.clear();
}

void MultivariateStudentMixture::factorise_scale_matrices() {
  if (!cholesky_factors_.empty()) return;
  const Index entry_count = dimension_ * dimension_;
  cholesky_factors_.resize(mixture_->size() * entry_count);
  log_mode_densities_.clear();
  for (Index c = 0; c < mixture_->size(); ++c) {
    const MultivariateParameters component((*mixture_)[c], dimension_);
    double* factor = &cholesky_factors_[c * entry_count];
    std::copy_n(component.scale_matrix, entry_count, factor);
    factorise_cholesky(factor, dimension_);
    log_mode_densities_.push_back(std::log(mixture_->weights[c]) +
                                  log_student_density(0, component.df, dimension_) -
                                  compute_log_determinant(factor, dimension_));
  }
}

double MultivariateStudentMixture::log_density(const double* y) {
  factorise_scale_matrices();
  if (std::any_of(y, y + dimension_, [](double x) { return std::isinf(x); })) return -kInfinity;
  if (std::any_of(y, y + dimension_, [](double x) { return std::isnan(x); })) return kNaN;
  log_terms_ = log_mode_densities_;
  for (Index c = 0; c < mixture_->size(); ++c) {
    const MultivariateParameters component((*mixture_)[c], dimension_);
    for (Index j = 0; j < dimension_; ++j) standardised_point_[j] = y[j] - component.location[j];
    solve_lower(get_cholesky_factor(c), dimension_, standardised_point_.data());
    const double squared_distance = dot(standardised_point_, standardised_point_);
    log_terms_[c] -= (component.df + static_cast<double>(dimension_)) / 2 *
                     std::log1p(squared_distance / component.df);
  }
  return softmax(log_terms_);
}

Doubles MultivariateStudentMixture::mean() const {
  Doubles sum(dimension_);
  for (Index c = 0; c < mixture_->size(); ++c) {
    const MultivariateParameters component((*mixture_)[c], dimension_);
    for (Index j = 0; j < dimension_; ++j)
      sum[j] += component.df > 1 ? mixture_->weights[c] * component.location[j] : kNaN;
  }
  return sum;
}

Doubles MultivariateStudentMixture::covariance() {
  const Doubles overall_mean = MultivariateStudentMixture::mean();
  Doubles sum(dimension_ * dimension_);
  for (Index c = 0; c < mixture_->size(); ++c) {
    const MultivariateParameters component((*mixture_)[c], dimension_);
    if (component.df <= 2) {  // The variances are infinite and the covariances undefined.
      std::fill(sum.begin(), sum.end(), kNaN);
      for (Index j = 0; j < dimension_; ++j) sum[j * dimension_ + j] = kInfinity;
      return sum;
    }
    for (Index i = 0; i < dimension_; ++i) {
      for (Index j = 0; j < dimension_; ++j) {
        const double within = component.scale_matrix[i * dimension_ + j] / (1 - 2 / component.df);
        const double between =
            (component.location[i] - overall_mean[i]) * (component.location[j] - overall_mean[j]);
        sum[i * dimension_ + j] += mixture_->weights[c] * (within + between);
      }
    }
  }
  return sum;
}

void MultivariateStudentMixture::draw_from_component(Index component_index, Random& random,
                                                     double* y) {
  factorise_scale_matrices();
  const MultivariateParameters component((*mixture_)[component_index], dimension_);
  const double* factor = get_cholesky_factor(component_index);
  const double divisor = random.scaled_chi(component.df);
  for (Index j = 0; j < dimension_; ++j) {
    standardised_point_[j] = random.normal() / divisor;
    y[j] = component.location[j] + dot(factor + j * dimension_, standardised_point_.data(), j + 1);
  }
}

// The log density at kRegionDrawCount draws from the mixture, stratified by component.
Doubles MultivariateStudentMixture::sample_log_densities() {
  const Index component_count = mixture_->size();
  const Index entry_count = dimension_ * dimension_;
  Doubles inverse_factors(component_count * entry_count);
  for (Index c = 0; c < component_count; ++c)
    invert_lower(get_cholesky_factor(c), dimension_, &inverse_factors[c * entry_count]);

  Doubles log_densities(kRegionDrawCount);
  Doubles y(dimension_);
  Doubles block(dimension_ * kPointBlockSize);
  Doubles scratch;
  log_terms_.resize(component_count * kPointBlockSize);
  Random random(0, 0);
  for (Index first = 0; first < kRegionDrawCount; first += kPointBlockSize) {
    for (Index i = 0; i < kPointBlockSize; ++i) {
      const double stratum_midpoint = (static_cast<double>(first + i) + 0.5) / kRegionDrawCount;
      draw_from_component(select_component(stratum_midpoint), random, y.data());
      for (Index j = 0; j < dimension_; ++j) block[j * kPointBlockSize + i] = y[j];
    }
    for (Index c = 0; c < component_count; ++c) {
      const MultivariateParameters component((*mixture_)[c], dimension_);
      scratch = block;
      compute_student_log_densities(&inverse_factors[c * entry_count], component.location,
                                    dimension_, component.df, log_mode_densities_[c],
                                    scratch.data(), &log_terms_[c * kPointBlockSize]);
    }
    sum_component_densities(block.data(), log_terms_, &log_densities[first]);
  }
  return log_densities;
}

void MultivariateStudentMixture::sum_component_densities(const double* /*block*/,
                                                         Doubles& log_terms, double* out) {
  compute_block_log_sum_exp(log_terms.data(), mixture_->size(), out);
}

// For the squared Mahalanobis distance r2 in D dimensions, r2 / (df + r2) is Beta(D / 2, df / 2).
MultivariateStudentMixture::Contour MultivariateStudentMixture::find_ellipsoid(double level) const {
  // For accuracy, solve for that fraction if df is large and for its complement otherwise.
  constexpr double kMaxComplementDf = 10;
  const double half_dimension = 0.5 * static_cast<double>(dimension_);
  const double df = MultivariateParameters((*mixture_)[0], dimension_).df;
  double odds = 0;  // r2 / df
  if (df > kMaxComplementDf) {
    const double fraction = compute_beta_quantile(level, half_dimension, df / 2);
    odds = fraction / (1 - fraction);
  } else {
    const double complement = compute_beta_quantile(1 - level, df / 2, half_dimension);
    odds = (1 - complement) / complement;
  }
  const double log_threshold =
      log_mode_densities_[0] - (df / 2 + half_dimension) * std::log1p(odds);
  const double log_volume = half_dimension * (kLogPi + std::log(df * odds)) -
                            log_gamma(half_dimension + 1) +
                            compute_log_determinant(get_cholesky_factor(0), dimension_);
  return {log_threshold, std::exp(log_volume), std::sqrt(df * odds)};
}

MultivariateStudentMixture::Contour MultivariateStudentMixture::find_region(double level) {
  factorise_scale_matrices();
  return mixture_->size() == 1 ? find_ellipsoid(level) : estimate_region(level);
}

// The threshold is a quantile of the density at draws from the mixture (Hyndman, 1996). The volume
// is the expectation of 1 / density over the region.
MultivariateStudentMixture::Contour MultivariateStudentMixture::estimate_region(double level) {
  factorise_scale_matrices();
  Doubles log_densities = sample_log_densities();
  const auto threshold = log_densities.begin() + static_cast<Index>((1 - level) * kRegionDrawCount);
  std::nth_element(log_densities.begin(), threshold, log_densities.end());
  const double inverse_density_sum =
      std::accumulate(threshold, log_densities.end(), 0.0,
                      [](double sum, double value) { return sum + std::exp(-value); });
  return {*threshold, inverse_density_sum / kRegionDrawCount, kNaN};
}

// With the known outcomes ordered first, the Cholesky factor of the scale matrix contains the
// regression of the selected outcomes on them, and the factor of the residual scale matrix.
void condition_mixture(const Mixture& joint, const std::vector<int>& selected_outcomes,
                       const Doubles& known_values, Mixture& out) {
  std::vector<int> order;
  for (int j = 0; j < length(known_values); ++j) {
    if (!std::isnan(known_values[j])) order.push_back(j);
  }
  const Index dimension = joint.get_dimension();
  const Index known_count = length(order);
  const Index selected_count = length(selected_outcomes);
  const Index size = known_count + selected_count;
  order.insert(order.end(), selected_outcomes.begin(), selected_outcomes.end());

  Doubles factor(size * size);
  Doubles standardised(size);
  for (Index c = 0; c < joint.size(); ++c) {
    const MultivariateParameters component(joint[c], dimension);
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < size; ++j)
        factor[i * size + j] = component.scale_matrix[order[i] * dimension + order[j]];
    }
    factorise_cholesky(factor.data(), size);

    // The weight is multiplied by the density of the known values.
    double log_weight = std::log(joint.weights[c]);
    for (Index j = 0; j < known_count; ++j) {
      const double residual = known_values[order[j]] - component.location[order[j]] -
                              dot(&factor[j * size], standardised.data(), j);
      standardised[j] = residual / factor[j * size + j];
      log_weight -= std::log(factor[j * size + j]);
    }
    const double squared_distance = dot(standardised.data(), standardised.data(), known_count);
    log_weight += log_student_density(squared_distance, component.df, known_count);

    double* parameters = out.add_component(ComponentFamily::kStudent,
                                           count_student_parameters(selected_count), log_weight);
    const double df = component.df + static_cast<double>(known_count);
    parameters[0] = df;
    double* location = parameters + 1;
    double* scale_matrix = location + selected_count;
    for (Index i = 0; i < selected_count; ++i) {
      const double* row = &factor[(known_count + i) * size];
      location[i] =
          component.location[selected_outcomes[i]] + dot(row, standardised.data(), known_count);
      for (Index j = 0; j < selected_count; ++j) {
        const double* other_row = &factor[(known_count + j) * size];
        const double residual_scale =
            dot(row + known_count, other_row + known_count, selected_count);
        scale_matrix[i * selected_count + j] =
            residual_scale * (component.df + squared_distance) / df;
      }
    }
  }
  softmax(out.weights);
}

MultivariateStudent::MultivariateStudent(Doubles location, Doubles scale_matrix, double df)
    : location_(std::move(location)),
      cholesky_factor_(std::move(scale_matrix)),
      inverse_cholesky_factor_(cholesky_factor_.size()),
      df_(df) {
  const Index dimension = length(location_);
  factorise_cholesky(cholesky_factor_.data(), dimension);
  invert_lower(cholesky_factor_.data(), dimension, inverse_cholesky_factor_.data());
  log_mode_density_ = log_student_density(0, df, dimension) -
                      compute_log_determinant(cholesky_factor_.data(), dimension);
}

void MultivariateStudent::draw(uint64_t seed, Index begin, Index end, Index row_count,
                               double* out) const {
  const Index dimension = length(location_);
  Doubles block(dimension * kPointBlockSize);
  Doubles multipliers(kPointBlockSize);
  for (Index first = begin; first < end; first += kPointBlockSize) {
    Random random(seed, first);
    for (double& value : block) value = random.normal();
    for (double& multiplier : multipliers) multiplier = 1 / random.scaled_chi(df_);
    multiply_lower(cholesky_factor_.data(), dimension, block.data());
    const Index count = std::min(kPointBlockSize, end - first);
    for (Index j = 0; j < dimension; ++j) {
      double* column = out + j * row_count + first;
      for (Index i = 0; i < count; ++i)
        column[i] = location_[j] + multipliers[i] * block[j * kPointBlockSize + i];
    }
  }
}

void MultivariateStudent::density(MatrixView points, Index begin, Index end, bool is_log,
                                  double* out) const {
  Doubles block(points.cols * kPointBlockSize);
  Doubles log_densities(kPointBlockSize);
  for (Index first = begin; first < end; first += kPointBlockSize) {
    const Index count = std::min(kPointBlockSize, end - first);
    for (Index j = 0; j < points.cols; ++j) {
      std::copy_n(points.column(j) + first, count, &block[j * kPointBlockSize]);
      __builtin_prefetch(points.column(j) + std::min(first + 2 * kPointBlockSize, end - 1));
    }
    compute_student_log_densities(inverse_cholesky_factor_.data(), location_.data(), points.cols,
                                  df_, log_mode_density_, block.data(), log_densities.data());
    for (Index i = 0; i < count; ++i) {
      double value = log_densities[i];
      if (std::isnan(value)) {
        // Either a coordinate is infinite, and the density is 0, or one is NA or NaN, and it is
        // propagated.
        value = -kInfinity;
        for (Index j = 0; j < points.cols; ++j) {
          if (std::isnan(points(first + i, j))) value = points(first + i, j);
        }
      }
      out[first + i] = is_log ? value : std::exp(value);
    }
  }
}

}  // namespace metatrees
