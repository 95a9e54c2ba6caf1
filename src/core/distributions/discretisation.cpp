#include "distributions/discretisation.h"

#include <numeric>

#include "distributions/student.h"

namespace metatrees {
namespace {

// Keeps the logarithm of every support point's probability finite.
constexpr double kMinProbability = 1e-250;

// Adds the point masses of consecutive cells, from left to right, to a mixture.
class CellMassWriter {
 public:
  // A cell's probability is raised to `min_probability` and then multiplied by `weight`.
  CellMassWriter(double weight, double min_probability, Mixture& out)
      : weight_(weight), min_probability_(min_probability), out_(out) {}

  // `upper` holds the tail probabilities at the upper boundary of the cell of `value`.
  void add_cell(double value, TailProbabilities upper) {
    // The difference of the smaller tails has the smaller rounding error.
    const double probability =
        upper.below < 0.5 ? upper.below - lower_.below : lower_.above - upper.above;
    out_.add_point_mass(value, weight_ * std::max(probability, min_probability_));
    lower_ = upper;
  }

 private:
  double weight_;
  double min_probability_;
  Mixture& out_;
  TailProbabilities lower_{0, 1};
};

// Computes the tail probabilities at the boundaries between support points. If there are many, it
// evaluates the logit of the cdf at adaptively chosen boundaries and interpolates with monotone
// cubics (Fritsch and Carlson, 1980). The logit scale keeps the relative error small in both tails.
class BoundaryEvaluator {
 public:
  BoundaryEvaluator(StudentMixture& distribution, Span<const double> support_points)
      : distribution_(distribution), support_points_(support_points) {}

  std::vector<TailProbabilities> compute_tail_probabilities() {
    std::vector<TailProbabilities> tails(support_points_.size - 1);
    if (support_points_.size <= kMaxExactPointCount) {
      for (Index k = 0; k < length(tails); ++k)
        tails[k] = distribution_.compute_tail_probabilities(get_boundary(k), kTailTolerance);
      return tails;
    }
    choose_knots();
    for (Index i = 1; i < length(knots_); ++i) interpolate(knots_[i - 1], knots_[i], tails);
    return tails;
  }

 private:
  // All chosen empirically.
  static constexpr Index kMaxExactPointCount = 24;
  static constexpr Index kMaxKnotCount = 40;
  static constexpr double kInitialKnotZScores[] = {-8, -3, -1, 0, 1, 3, 8};
  static constexpr double kTailTolerance = 1e-3;
  static constexpr double kErrorTolerance = 0.005;
  static constexpr double kMaxNonlinearity = 5;
  static constexpr double kMinErrorWeight = 0.01;
  // A cubic is monotone if neither end slope exceeds 3 times the slope of the secant.
  static constexpr double kMaxSlopeRatio = 2.9;

  struct Knot {
    Index boundary_index;
    double cdf;
    double logit;
    double logit_slope;
    double error_score;  // Of the segment between the previous knot and this one.
  };

  double get_boundary(Index k) const { return support_points_[k] / 2 + support_points_[k + 1] / 2; }

  void interpolate(const Knot& left, const Knot& right,
                   std::vector<TailProbabilities>& tails) const {
    const double origin = get_boundary(left.boundary_index);
    const double width = get_boundary(right.boundary_index) - origin;
    const double increase = std::max(right.logit - left.logit, 0.0);
    const double left_slope = std::min(left.logit_slope * width, kMaxSlopeRatio * increase);
    const double right_slope = std::min(right.logit_slope * width, kMaxSlopeRatio * increase);
    const double quadratic = 3 * increase - 2 * left_slope - right_slope;
    const double cubic = left_slope + right_slope - 2 * increase;
    const double inverse_width = 1 / width;
    for (Index k = left.boundary_index; k <= right.boundary_index; ++k) {
      const double t = (get_boundary(k) - origin) * inverse_width;
      const double odds = std::exp(left.logit + t * (left_slope + t * (quadratic + t * cubic)));
      const double above = 1 / (1 + odds);
      tails[k] = {odds * above, above};
    }
  }

  // The nonlinearity of the logit between two knots, weighted by the probability between them.
  double compute_error_score(const Knot& left, const Knot& right) const {
    if (right.boundary_index - left.boundary_index <= 1) return 0;
    const double width = get_boundary(right.boundary_index) - get_boundary(left.boundary_index);
    const double increase = right.logit - left.logit;
    const double nonlinearity = std::abs(left.logit_slope * width - increase) +
                                std::abs(right.logit_slope * width - increase);
    const double mass = std::max(right.cdf - left.cdf, 0.0);
    return std::min(nonlinearity, kMaxNonlinearity) * (std::sqrt(mass) + kMinErrorWeight) +
           mass / 4;
  }

  void add_knot(Index boundary_index) {
    auto position = std::find_if(knots_.begin(), knots_.end(), [&](const Knot& knot) {
      return knot.boundary_index >= boundary_index;
    });
    if (position != knots_.end() && position->boundary_index == boundary_index) return;
    const double boundary = get_boundary(boundary_index);
    const TailProbabilities tails =
        distribution_.compute_tail_probabilities(boundary, kTailTolerance);
    const double below = std::max(tails.below, kMinProbability);
    const double above = std::max(tails.above, kMinProbability);
    const double logit_slope = distribution_.evaluate_density(boundary).density / (below * above);
    position =
        knots_.insert(position, {boundary_index, below, std::log(below / above), logit_slope, 0});
    if (position != knots_.begin())
      position->error_score = compute_error_score(*(position - 1), *position);
    const auto next = position + 1;
    if (next != knots_.end()) next->error_score = compute_error_score(*position, *next);
  }

  void choose_knots() {
    const Index last_boundary = support_points_.size - 2;
    knots_.reserve(kMaxKnotCount);
    add_knot(0);
    add_knot(last_boundary);
    const auto estimate = distribution_.estimate_location_scale();
    for (const double z : kInitialKnotZScores) {
      const double* point = std::lower_bound(support_points_.begin(), support_points_.end(),
                                             estimate.location + z * estimate.scale);
      add_knot(std::min<Index>(point - support_points_.begin(), last_boundary));
    }
    while (length(knots_) < kMaxKnotCount) {
      const auto worst = std::max_element(
          knots_.begin(), knots_.end(),
          [](const Knot& a, const Knot& b) { return a.error_score < b.error_score; });
      if (!(worst->error_score > kErrorTolerance)) return;
      add_knot(((worst - 1)->boundary_index + worst->boundary_index) / 2);
    }
  }

  StudentMixture& distribution_;
  Span<const double> support_points_;
  std::vector<Knot> knots_;
};

// A heavy-tailed component that covers `distribution` and is at least as wide as half the smallest
// distance between support points.
void add_unseen_value_component(StudentMixture& distribution, Span<const double> support_points,
                                double weight, Mixture& out) {
  constexpr double kDf = 5;  // Chosen empirically.
  double min_spacing = support_points.size > 1 ? kInfinity : 0;
  for (Index k = 1; k < support_points.size; ++k)
    min_spacing = std::min(min_spacing, support_points[k] - support_points[k - 1]);
  const auto estimate = distribution.estimate_location_scale();
  const double squared_scale = square(estimate.scale) + square(min_spacing / 2);
  out.add_component(ComponentFamily::kStudent, {kDf, estimate.location, squared_scale}, weight);
}

}  // namespace

void discretise_to_support(const Mixture& continuous, Span<const double> support_points,
                           double unseen_value_probability, Mixture& out) {
  out.lower = continuous.lower;
  out.upper = continuous.upper;
  out.has_discrete_support = true;
  const double total_weight =
      std::accumulate(continuous.weights.begin(), continuous.weights.end(), 0.0);
  if (total_weight > 0) {
    Mixture normalised;
    normalised.parameter_count = continuous.parameter_count;
    normalised.parameters = continuous.parameters;
    for (const double weight : continuous.weights)
      normalised.weights.push_back(weight / total_weight);
    StudentMixture distribution;
    distribution.set_mixture(normalised);
    const std::vector<TailProbabilities> tails =
        BoundaryEvaluator(distribution, support_points).compute_tail_probabilities();

    CellMassWriter writer(total_weight * (1 - unseen_value_probability), kMinProbability, out);
    for (Index k = 0; k < support_points.size; ++k)
      writer.add_cell(support_points[k], k < length(tails) ? tails[k] : TailProbabilities{1, 0});
    if (unseen_value_probability > 0) {
      add_unseen_value_component(distribution, support_points,
                                 total_weight * unseen_value_probability, out);
    }
  }
  for (const PointMass& point : continuous.point_masses)
    out.add_point_mass(point.value, point.mass);
}

Span<const double> extend_lattice(const Mixture& continuous, Span<const double> lattice_points,
                                  Doubles& storage) {
  // Both chosen empirically.
  constexpr double kMinWeight = 1e-3;
  constexpr double kMaxAddedCount = 2000;
  const double first = lattice_points[0];
  const double last = lattice_points[lattice_points.size - 1];
  const double spacing = (last - first) / static_cast<double>(lattice_points.size - 1);
  double lower = first;
  double upper = last;
  for (Index c = 0; c < continuous.size(); ++c) {
    const auto [df, location, squared_scale] = StudentParameters(continuous[c]);
    if (continuous.weights[c] < kMinWeight || (location >= first && location <= last)) continue;
    const double reach = 3 * std::sqrt(squared_scale);
    lower = std::min(lower, std::max(location - reach, continuous.lower));
    upper = std::max(upper, std::min(location + reach, continuous.upper));
  }
  const double count_below = std::floor((first - lower) / spacing);
  const double count_above = std::floor((upper - last) / spacing);
  if (count_below + count_above == 0) return lattice_points;
  if (count_below + count_above > kMaxAddedCount) return {};
  storage.clear();
  for (auto k = static_cast<Index>(count_below); k > 0; --k)
    storage.push_back(first - static_cast<double>(k) * spacing);
  storage.insert(storage.end(), lattice_points.begin(), lattice_points.end());
  for (Index k = 1; k <= static_cast<Index>(count_above); ++k)
    storage.push_back(last + static_cast<double>(k) * spacing);
  return storage;
}

void discretise_to_multiples(const std::function<double(double)>& survival_function,
                             double resolution, Mixture& out) {
  // The grid ends at whichever limit is reached first; both chosen empirically.
  constexpr int kMaxMultiple = 2000;
  constexpr double kMinTailProbability = 1e-12;
  CellMassWriter writer(1, 0, out);
  double survival = 1;
  for (int k = 0; survival > 0; ++k) {
    const bool is_last = survival < kMinTailProbability || k == kMaxMultiple;
    survival = is_last ? 0 : survival_function((k + 0.5) * resolution);
    writer.add_cell(k * resolution, {1 - survival, survival});
  }
}

double find_nearest_support_point(Span<const double> support_points, double y) {
  const double* upper = std::lower_bound(support_points.begin() + 1, support_points.end() - 1, y);
  const double* lower = upper - 1;
  return *upper - y < y - *lower ? *upper : *lower;
}

}  // namespace metatrees
