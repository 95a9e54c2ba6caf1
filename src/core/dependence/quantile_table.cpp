#include "dependence/quantile_table.h"

#include "distributions/discrete.h"
#include "distributions/normal.h"

namespace metatrees {

bool has_integer_components(const Mixture& mixture) {
  return mixture.size() > 0 && (mixture.family == ComponentFamily::kCategorical ||
                                mixture.family == ComponentFamily::kNegativeBinomial ||
                                mixture.family == ComponentFamily::kBetaBinomial);
}

bool has_only_point_masses(Distribution& distribution, const Mixture& mixture) {
  // A discrete support reserves some probability for unseen values, which is negligible below this.
  constexpr double kMaxUnseenMass = 1e-3;
  constexpr double kRoundingTolerance = 1e-9;
  double remaining_mass = 1;
  for (const PointMass& point : distribution.get_point_masses()) remaining_mass -= point.mass;
  return remaining_mass < (mixture.has_discrete_support ? kMaxUnseenMass : kRoundingTolerance);
}

void QuantileTable::build(Distribution& distribution, const Mixture& mixture) {
  knots_.clear();
  const bool is_integer = has_integer_components(mixture);
  std::vector<PointMass> points;
  if (is_integer) {
    points = enumerate_likely_values(mixture);
  } else if (has_only_point_masses(distribution, mixture)) {
    points.assign(distribution.get_point_masses().begin(), distribution.get_point_masses().end());
  }
  is_exact_ = !points.empty() && (is_integer || mixture.size() == 0);
  rounds_to_integers_ = is_integer && points.empty();
  if (points.empty()) {
    add_isolated_steps(distribution, is_integer);
    interpolate_quantiles(distribution);
  } else {
    add_adjacent_steps(points);
  }
  update_slopes_and_moments();
  build_guide();
}

// If the step `is_adjacent`, it starts where the last one ended.
void QuantileTable::add_step(double value, double mass_below, double mass, bool is_adjacent) {
  static const double kMinTail = compute_normal_cdf(-kMaxScore);
  const auto compute_score = [](double probability) {
    if (probability <= kMinTail) return -kMaxScore;
    return probability >= 1 - kMinTail ? kMaxScore : compute_normal_quantile(probability);
  };
  if (mass_below + mass <= kMinTail || mass_below >= 1 - kMinTail) return;
  double start = knots_.empty() ? -kMaxScore : knots_.back().score;
  if (!is_adjacent) start = std::max(compute_score(mass_below), start);
  knots_.push_back({start, value});
  knots_.push_back({std::max(compute_score(mass_below + mass), start), value});
}

// `points` are the whole distribution, up to a negligible mass.
void QuantileTable::add_adjacent_steps(const std::vector<PointMass>& points) {
  double total_mass = 0;
  for (const PointMass& point : points) total_mass += point.mass;
  double mass_below = 0;
  for (const PointMass& point : points) {
    add_step(point.value, mass_below, point.mass / total_mass, /*is_adjacent=*/true);
    mass_below += point.mass / total_mass;
  }
}

// The point masses of a continuous family. A wide count can have large ones only near 0.
void QuantileTable::add_isolated_steps(Distribution& distribution, bool is_integer) {
  constexpr int kSmallCountLimit = 4;  // Chosen empirically.
  Doubles values;
  for (const PointMass& point : distribution.get_point_masses()) values.push_back(point.value);
  for (int count = 0; is_integer && count < kSmallCountLimit; ++count) values.push_back(count);
  for (const double value : values) {
    const double mass = distribution.probability_mass(value);
    add_step(value, distribution.cdf(value) - mass, mass, /*is_adjacent=*/false);
  }
}

void QuantileTable::interpolate_quantiles(Distribution& distribution) {
  // Both chosen empirically.
  constexpr int kInitialPieceCount = 8;
  constexpr int kMaxPassCount = 10;
  Doubles scores;
  for (int k = 0; k <= kInitialPieceCount; ++k)
    scores.push_back(kMaxScore * (2.0 * k / kInitialPieceCount - 1));
  for (int pass = 0; pass < kMaxPassCount && !scores.empty(); ++pass) {
    for (const double score : scores) {
      const auto next = std::find_if(knots_.begin(), knots_.end(),
                                     [&](const Knot& knot) { return knot.score >= score; });
      const bool has_next = next != knots_.end();
      const bool is_flat = has_next && next != knots_.begin() && (next - 1)->value == next->value;
      if (is_flat || (has_next && next->score == score)) continue;
      knots_.insert(next, {score, distribution.quantile(compute_normal_cdf(score))});
    }
    update_slopes_and_moments();
    scores = find_refinement_scores();
  }
}

// Whether the piece that starts at `knot` is much steeper than a nearby piece on each side.
bool QuantileTable::spans_gap(Index knot) const {
  constexpr double kMinSlopeRatio = 3;  // Chosen empirically.
  const auto is_flatter = [&](Index other) {
    return other >= 0 && other + 1 < length(knots_) &&
           kMinSlopeRatio * knots_[other].slope < knots_[knot].slope;
  };
  return (is_flatter(knot - 1) || is_flatter(knot - 2)) &&
         (is_flatter(knot + 1) || is_flatter(knot + 2));
}

// The midpoints of the pieces that are too coarse.
Doubles QuantileTable::find_refinement_scores() const {
  constexpr double kMaxRelativeSquaredError = 1e-3;  // Of one piece; chosen empirically.
  constexpr double kMaxGapMass = 1e-3;  // The most that interpolation may move between two modes.
  Doubles scores;
  for (Index k = 0; k + 1 < length(knots_); ++k) {
    const Knot& knot = knots_[k];
    const double width = knots_[k + 1].score - knot.score;
    if (knot.slope == 0) continue;
    double slope_change = 0;
    if (k > 0) slope_change = std::abs(knot.slope - knots_[k - 1].slope);
    if (k + 2 < length(knots_))
      slope_change = std::max(slope_change, std::abs(knot.slope - knots_[k + 1].slope));
    // The error of a chord at its midpoint is the curvature times width^2 / 8.
    const double error = slope_change * width / 8;
    const double mass = compute_normal_cdf(knot.score + width) - compute_normal_cdf(knot.score);
    const bool is_inaccurate = square(error) * mass > kMaxRelativeSquaredError * variance_;
    if (is_inaccurate || (mass > kMaxGapMass && spans_gap(k)))
      scores.push_back(knot.score + width / 2);
  }
  return scores;
}

// Integrates each linear piece against the normal density, relative to a central value.
void QuantileTable::update_slopes_and_moments() {
  const double centre = std::find_if(knots_.begin(), knots_.end() - 1, [](const Knot& knot) {
                          return knot.score >= 0;
                        })->value;
  double mean = 0;
  double second_moment = 0;
  double score_covariance = 0;
  double start_cdf = compute_normal_cdf(knots_[0].score);
  double start_density = compute_normal_density(knots_[0].score);
  for (Index k = 0; k + 1 < length(knots_); ++k) {
    Knot& start = knots_[k];
    const Knot& end = knots_[k + 1];
    start.slope = 0;
    if (!(end.score > start.score)) continue;
    start.slope = (end.value - start.value) / (end.score - start.score);
    const double end_cdf = compute_normal_cdf(end.score);
    const double end_density = compute_normal_density(end.score);
    const double mass = end_cdf - start_cdf;
    const double score_sum = start_density - end_density;
    const double square_sum = mass + start.score * start_density - end.score * end_density;
    const double intercept = start.value - centre - start.slope * start.score;
    const double piece_mean = intercept * mass + start.slope * score_sum;
    const double piece_covariance = intercept * score_sum + start.slope * square_sum;
    mean += piece_mean;
    score_covariance += piece_covariance;
    second_moment += intercept * piece_mean + start.slope * piece_covariance;
    start_cdf = end_cdf;
    start_density = end_density;
  }
  variance_ = second_moment - square(mean);
  const double correlation = score_covariance / std::sqrt(variance_);
  score_correlation_ = correlation > 0 && correlation < 1 ? correlation : 1;
}

void QuantileTable::build_guide() {
  knots_.back().slope = 0;
  knots_.push_back({kInfinity, knots_.back().value});
  int knot = 0;
  for (Index cell = 0; cell <= kGuideSize; ++cell) {
    const double score = kMaxScore * (2.0 * static_cast<double>(cell) / kGuideSize - 1);
    while (knots_[knot + 1].score <= score) ++knot;
    guide_[cell] = knot;
  }
}

void QuantileTable::transform(Span<double> scores) const {
  constexpr double kCellsPerUnit = kGuideSize / (2 * kMaxScore);
  for (double& value : scores) {
    const double score = value > -kMaxScore ? std::min(value, kMaxScore) : -kMaxScore;  // NaN too.
    const Knot* knot = &knots_[guide_[static_cast<int>((score + kMaxScore) * kCellsPerUnit)]];
    while (knot[1].score <= score) ++knot;
    value = knot->value + knot->slope * (score - knot->score);
  }
  if (!rounds_to_integers_) return;
  for (double& value : scores) value = std::round(value);
}

}  // namespace metatrees
