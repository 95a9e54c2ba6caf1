#include "calibration/linear_pool.h"

#include "common/dense.h"
#include "common/optimise.h"
#include "common/random.h"
#include "common/special.h"
#include "distributions/discretisation.h"

namespace metatrees {
namespace {

constexpr Index kPaddedEstimateCount = round_up(kEstimateCount, kDoublePadding);

// Adds `factor` times `values` to `sums`.
void add_estimate_values(const EstimateValues& values, double factor, EstimateValues& sums) {
#pragma GCC unroll 7
  for (Index e = 0; e < kEstimateCount; ++e) sums[e] += factor * values[e];
}

}  // namespace

double PoolObjective::evaluate(const Doubles& logits, Doubles& gradient) const {
  constexpr double kMinLikelihood = 1e-12;
  Doubles weights = logits;
  softmax(weights);
  double loss = offset;
  EstimateValues weight_gradient{};
  for (const auto& [row_weight, values] : likelihoods) {
    double pooled = kMinLikelihood;
    for (Index e = 0; e < kEstimateCount; ++e) pooled += weights[e] * values[e];
    loss -= row_weight * std::log(pooled);
    add_estimate_values(values, -row_weight / pooled, weight_gradient);
  }
  double mean_gradient = 0;
  for (Index e = 0; e < kEstimateCount; ++e) {
    double crps_term = 0;
    for (Index f = 0; f < kEstimateCount; ++f) crps_term += crps_factor * crps[e][f] * weights[f];
    loss += weights[e] * crps_term - pseudocounts[e] * std::log(weights[e]);
    weight_gradient[e] += 2 * crps_term - pseudocounts[e] / weights[e];
    mean_gradient += weights[e] * weight_gradient[e];
  }
  gradient.resize(kEstimateCount);
  for (Index e = 0; e < kEstimateCount; ++e)
    gradient[e] = weights[e] * (weight_gradient[e] - mean_gradient);
  return loss;
}

LinearPoolTrainer::LinearPoolTrainer(const KernelLayout& kernels, const Support& support,
                                     const DensityHyperparameters& hyperparameters)
    : kernels_(kernels),
      support_(support),
      hyperparameters_(hyperparameters),
      slot_count_(kernels.count_slots(support)),
      crps_gram_(get_packed_gram_size(kEstimateCount)) {
  EstimateValues& pseudocounts = objective_.pseudocounts;
  pseudocounts.fill(hyperparameters.default_pseudocount);
  for (const Neighbourhood neighbourhood : {kSimilarResiduals, kAllRows})
    pseudocounts[get_estimate_index(neighbourhood, kResidualSample)] =
        hyperparameters.smooth_pseudocount;
  pseudocounts[kBaseEstimate] = hyperparameters.base_pseudocount;
}

void LinearPoolTrainer::add_row(const DensityObservation& row, const Doubles& histograms,
                                const Mixture& base) {
  load_masses(row.location_scale, histograms);
  components_.clear();
  for (Index c = 0; c < base.size(); ++c) {
    const auto [df, location, squared_scale] = StudentParameters(base[c]);
    components_.emplace_back(df, location, std::sqrt(squared_scale));
  }
  score_response(row, base);
  bin_base_distribution(row.location_scale, base);
  add_crps(row);
  total_weight_ += row.weight;
}

void LinearPoolTrainer::load_masses(const LocationScale& row, const Doubles& histograms) {
  const Index kernel_count = kernels_.get_kernel_count();
  const Index first_point_mass_slot = kernels_.get_first_point_mass_slot();
  const Index point_mass_count = slot_count_ - first_point_mass_slot;
  masses_.assign(kernel_count + point_mass_count, {});
  for (Index e = 0; e < kBaseEstimate; ++e) {
    const double* histogram = histograms.data() + e * slot_count_;
    kernel_masses_.assign(histogram, histogram + kernel_count);
    if (e % kSampleKindCount == kResponseSample)
      kernels_.bin_responses(row, histogram, kernel_masses_.data());
    for (Index k = 0; k < kernel_count; ++k) masses_[k][e] = kernel_masses_[k];
    for (Index i = 0; i < point_mass_count; ++i)
      masses_[kernel_count + i][e] = histogram[first_point_mass_slot + i];
  }
}

// The likelihood is the density at `y` or, if `y` is the value with the index `point_mass`, its
// probability. On a discrete support there is no cdf.
LinearPoolTrainer::ResponseScore LinearPoolTrainer::score_component(
    const ApproximateStudent& component, double y, Index point_mass) const {
  constexpr double kMinMass = 1e-6;
  if (support_.is_discrete() && point_mass != kNone) {
    const Doubles& points = support_.points;
    const double upper =
        point_mass + 1 < length(points) ? component.cdf(y / 2 + points[point_mass + 1] / 2) : 1;
    const double lower = point_mass > 0 ? component.cdf(y / 2 + points[point_mass - 1] / 2) : 0;
    return {upper - lower, 0};
  }
  const double lower_cdf = support_.lower > -kInfinity ? component.cdf(support_.lower) : 0;
  const double upper_cdf = support_.upper < kInfinity ? component.cdf(support_.upper) : 1;
  const double normaliser = 1 / std::max(upper_cdf - lower_cdf, kMinMass);
  const auto [density, cdf] = component.evaluate(y);
  return {point_mass == kNone ? normaliser * density : 0,
          std::clamp(normaliser * (cdf - lower_cdf), 0.0, 1.0)};
}

// Records each estimate's likelihood, and its distribution function at the response, randomised
// within any jump there.
void LinearPoolTrainer::score_response(const DensityObservation& row, const Mixture& base) {
  const double y = row.response;
  const Index point_mass = find_point_mass(support_, y);
  const Index kernel_count = kernels_.get_kernel_count();
  EstimateValues likelihoods{};
  EstimateValues cdfs{};
  for (Index k = 0; k < kernel_count; ++k) {
    const StudentKernel kernel = kernels_.get_kernel(k, row.location_scale, support_);
    const ResponseScore score =
        score_component({kernel.df, kernel.location, kernel.scale}, y, point_mass);
    add_estimate_values(masses_[k], score.likelihood, likelihoods);
    add_estimate_values(masses_[k], score.cdf, cdfs);
  }
  for (Index c = 0; c < base.size(); ++c) {
    const ResponseScore score = score_component(components_[c], y, point_mass);
    likelihoods[kBaseEstimate] += base.weights[c] * score.likelihood;
    cdfs[kBaseEstimate] += base.weights[c] * score.cdf;
  }

  const double jump_fraction = point_mass != kNone ? Random(0, pit_values_.size()).uniform() : 0;
  const auto compute_step_cdf = [&](double value) {
    return value == y ? jump_fraction : static_cast<double>(value < y);
  };
  if (point_mass != kNone) add_estimate_values(masses_[kernel_count + point_mass], 1, likelihoods);
  for (const PointMass& entry : base.point_masses) {
    if (entry.value == y) likelihoods[kBaseEstimate] += entry.mass;
    cdfs[kBaseEstimate] += entry.mass * compute_step_cdf(entry.value);
  }
  if (!support_.is_discrete()) {
    for (Index i = 0; i < length(support_.point_masses); ++i)
      add_estimate_values(masses_[kernel_count + i], compute_step_cdf(support_.point_masses[i]),
                          cdfs);
    pit_values_.push_back({row.weight, cdfs});
  }
  const double min_likelihood = point_mass == kNone
                                    ? hyperparameters_.min_density / row.location_scale.scale
                                    : hyperparameters_.min_probability;
  add_likelihoods(row.weight, likelihoods, min_likelihood);
}

void LinearPoolTrainer::add_likelihoods(double weight, EstimateValues likelihoods,
                                        double min_likelihood) {
  const double max_likelihood = *std::max_element(likelihoods.begin(), likelihoods.end());
  objective_.offset -= weight * std::log(max_likelihood + min_likelihood);
  if (!(max_likelihood > 0)) return;
  for (double& likelihood : likelihoods) likelihood /= max_likelihood;
  objective_.likelihoods.push_back({weight, likelihoods});
}

// Fills the masses of kBaseEstimate: each kernel gets the mass that is nearest to its knot.
void LinearPoolTrainer::bin_base_distribution(const LocationScale& row, const Mixture& base) {
  const Index kernel_count = kernels_.get_kernel_count();
  double previous_cdf = 0;
  for (Index k = 0; k < kernel_count; ++k) {
    const double edge = k + 1 < kernel_count
                            ? kernels_.get_knot(k, row) / 2 + kernels_.get_knot(k + 1, row) / 2
                            : kInfinity;
    double cdf = 0;
    for (Index c = 0; c < base.size(); ++c) cdf += base.weights[c] * components_[c].cdf(edge);
    masses_[k][kBaseEstimate] = cdf - previous_cdf;
    previous_cdf = cdf;
  }
  for (const PointMass& entry : base.point_masses) {
    const Index point_mass = find_point_mass(support_, entry.value);
    if (point_mass != kNone) masses_[kernel_count + point_mass][kBaseEstimate] = entry.mass;
  }
}

// The CRPS is a quadratic form in the pool's weights, whose entry for the estimates e and f is the
// integral of (F_e(t) - [y <= t]) (F_f(t) - [y <= t]). Each kernel's mass is taken to be at its
// knot, so the integrand is constant on each of at most as many pieces as there are atoms.
void LinearPoolTrainer::add_crps(const DensityObservation& row) {
  const Index kernel_count = kernels_.get_kernel_count();
  atoms_.clear();
  for (Index k = 0; k < kernel_count; ++k) {
    const double knot = kernels_.get_knot(k, row.location_scale);
    atoms_.push_back({support_.is_discrete() ? find_nearest_support_point(support_.points, knot)
                                             : std::clamp(knot, support_.lower, support_.upper),
                      k});
  }
  const Doubles& point_mass_values = get_point_mass_values(support_);
  for (Index i = 0; i < length(point_mass_values); ++i) {
    if (masses_[kernel_count + i][get_estimate_index(kAllRows, kResponseSample)] > 0)
      atoms_.push_back({point_mass_values[i], kernel_count + i});
  }
  std::inplace_merge(atoms_.begin(), atoms_.begin() + kernel_count, atoms_.end(),
                     [](const Atom& a, const Atom& b) { return a.value < b.value; });

  Index piece_count = 0;
  if (piece_indices_.size() < atoms_.size()) {
    piece_indices_ = make_index_sequence(length(atoms_));
    piece_terms_.resize(atoms_.size() * kPaddedEstimateCount);
  }
  const auto add_piece = [&](double width, const EstimateValues& cdfs, double step) {
    if (!(width > 0)) return;
    const double factor = std::sqrt(row.weight * width);
    double* terms = &piece_terms_[piece_count * kPaddedEstimateCount];
    ++piece_count;
#pragma GCC unroll 7
    for (Index e = 0; e < kEstimateCount; ++e) terms[e] = factor * (cdfs[e] - step);
  };
  EstimateValues cdfs{};
  for (Index i = 0; i + 1 < length(atoms_); ++i) {
    add_estimate_values(masses_[atoms_[i].index], 1, cdfs);
    const double width = atoms_[i + 1].value - atoms_[i].value;
    const double width_below_response = std::clamp(row.response - atoms_[i].value, 0.0, width);
    add_piece(width_below_response, cdfs, 0);
    add_piece(width - width_below_response, cdfs, 1);
  }
  add_to_gram(piece_terms_.data(), {piece_indices_.data(), piece_count}, kPaddedEstimateCount, 1,
              crps_gram_.data());
}

double LinearPoolTrainer::compute_crps_factor() const {
  double min_crps = kInfinity;
  for (Index e = 0; e < kEstimateCount; ++e)
    min_crps = std::min(min_crps, crps_gram_[get_packed_gram_row(e) + e]);
  return min_crps > 0 ? hyperparameters_.crps_weight * total_weight_ / min_crps : 0;
}

// Proper scores are insensitive to a few points of coverage. This counts each row by a ramp, from 0
// at a tail probability of kRampStart to 1 at kRampEnd, and compares the count with that of uniform
// PIT values.
double LinearPoolTrainer::compute_coverage_penalty(const Doubles& weights) const {
  constexpr double kRampStart = 0.1;
  constexpr double kRampEnd = 0.02;
  constexpr double kUniformMean = kRampStart + kRampEnd;
  constexpr double kUniformVariance = 0.08;  // 0.0789, rounded.
  if (pit_values_.empty()) return 0;
  double tail_weight = 0;
  for (const auto& [row_weight, values] : pit_values_) {
    const double pit = dot(weights.data(), values.data(), kEstimateCount);
    const double ramp = (kRampStart - std::min(pit, 1 - pit)) / (kRampStart - kRampEnd);
    tail_weight += row_weight * std::clamp(ramp, 0.0, 1.0);
  }
  return hyperparameters_.coverage_penalty * square(tail_weight - kUniformMean * total_weight_) /
         (kUniformVariance * total_weight_);
}

// An orthogonal series estimate. Under uniformity each coefficient has the variance 2 / weight.
Doubles LinearPoolTrainer::compute_pit_coefficients(const Doubles& weights) const {
  Doubles coefficients(hyperparameters_.recalibration_term_count);
  for (const auto& [row_weight, values] : pit_values_) {
    const double pit = dot(weights.data(), values.data(), kEstimateCount);
    CosineSeries cosines(kPi * pit);
    for (double& coefficient : coefficients)
      coefficient += 2 * row_weight / total_weight_ * cosines.advance();
  }
  for (double& coefficient : coefficients) {
    const double squared_z = total_weight_ * coefficient * coefficient / 2;
    coefficient = squared_z > 1 ? coefficient * (1 - 1 / squared_z) : 0;
  }
  return coefficients;
}

LinearPoolFit LinearPoolTrainer::fit(double crps_factor) {
  objective_.crps_factor = crps_factor;
  for (Index e = 0; e < kEstimateCount; ++e) {
    for (Index f = 0; f < kEstimateCount; ++f)
      objective_.crps[e][f] = crps_gram_[get_packed_gram_row(std::max(e, f)) + std::min(e, f)];
  }
  Doubles start;
  for (const double pseudocount : objective_.pseudocounts)
    start.push_back(std::log(pseudocount) / 2);
  const auto evaluate = [&](const Doubles& logits, Doubles& gradient) {
    return objective_.evaluate(logits, gradient);
  };
  const Doubles logits = minimise_bfgs(evaluate, start, hyperparameters_.max_pool_iteration_count);

  LinearPoolFit result;
  result.weights = logits;
  softmax(result.weights);
  Doubles gradient;
  result.loss = objective_.evaluate(logits, gradient) + compute_coverage_penalty(result.weights);
  // With point masses, a kernel's rank among the kernels is not its PIT value.
  if (get_point_mass_values(support_).empty())
    result.pit_coefficients = compute_pit_coefficients(result.weights);
  return result;
}

}  // namespace metatrees
