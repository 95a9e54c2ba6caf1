#include "distributions/tabulated.h"

#include "common/quadrature.h"
#include "common/root_finding.h"
#include "distributions/continuous.h"

namespace metatrees {
namespace {

// An unnormalised density whose integral up to each knot is known. Cell i lies between knots i and
// i + 1.
class TabulatedDistribution : public ContinuousDistribution {
 public:
  double get_lower_bound() const override { return knots_.front(); }
  double get_upper_bound() const override { return knots_.back(); }
  double get_integral() const { return cumulative_integrals_.back(); }

  double cdf(double y) override {
    if (y <= get_lower_bound()) return 0;
    if (y >= get_upper_bound()) return 1;
    const Index cell = find_cell(y);
    return (cumulative_integrals_[cell] + integrate_cell(cell, y)) / get_integral();
  }

  // From the cells that contain the quartiles.
  LocationScale estimate_location_scale() override {
    const double lower = knots_[find_quantile_cell(0.25)];
    const double upper = knots_[find_quantile_cell(0.75) + 1];
    return {lower / 2 + upper / 2, upper - lower};
  }

 protected:
  // The integral from the start of `cell` to y.
  virtual double integrate_cell(Index cell, double y) = 0;

  Index find_cell(double y) const {
    return std::upper_bound(knots_.begin() + 1, knots_.end() - 1, y) - knots_.begin() - 1;
  }
  Index find_quantile_cell(double probability) const {
    const auto end =
        std::lower_bound(cumulative_integrals_.begin() + 1, cumulative_integrals_.end() - 1,
                         probability * get_integral());
    return end - cumulative_integrals_.begin() - 1;
  }
  double get_cell_width(Index cell) const { return knots_[cell + 1] - knots_[cell]; }
  double get_cell_integral(Index cell) const {
    return cumulative_integrals_[cell + 1] - cumulative_integrals_[cell];
  }
  void append_cell(double upper, double integral) {
    knots_.push_back(upper);
    cumulative_integrals_.push_back(cumulative_integrals_.back() + integral);
  }

  Doubles knots_;
  Doubles cumulative_integrals_{0};
};

class GridDistribution : public TabulatedDistribution {
 public:
  GridDistribution(const Doubles& grid, const Doubles& densities) : densities_(densities) {
    knots_ = {grid.front()};
    for (Index i = 1; i < length(grid); ++i)
      append_cell(grid[i], (grid[i] - grid[i - 1]) * (densities[i] + densities[i - 1]) / 2);
  }

  DensityDerivatives evaluate_density(double y) override {
    const Index cell = find_cell(y);
    // Every extremum is a knot. A slope of 0 at the knots stops the search for further ones.
    const double slope = y == knots_[cell] ? 0 : compute_slope(cell) / get_integral();
    return {y, interpolate(cell, y) / get_integral(), slope, 0};
  }
  Doubles make_search_grid(double /*min_density*/) override { return knots_; }

 private:
  double compute_slope(Index cell) const {
    return (densities_[cell + 1] - densities_[cell]) / get_cell_width(cell);
  }
  double interpolate(Index cell, double y) const {
    return densities_[cell] + compute_slope(cell) * (y - knots_[cell]);
  }
  double integrate_cell(Index cell, double y) override {
    return (y - knots_[cell]) * (densities_[cell] + interpolate(cell, y)) / 2;
  }

  const Doubles& densities_;
};

// Knots on [lower, upper]: equally spaced if the range is finite, and geometrically spaced around 0
// and around each finite bound. `is_dense` adds enough to detect a mode whose width is 1e-6 of its
// location.
Doubles make_initial_knots(double lower, double upper, bool is_dense) {
  // All chosen empirically. An exponent is the base-2 logarithm of a distance.
  constexpr int kUniformCellCount = 256;
  constexpr int kKnotsPerOctave = 16;
  constexpr int kMinExponent = -50;
  constexpr int kMaxExponent = 70;
  constexpr int kDenseUniformCellCount = 16384;
  constexpr int kDenseKnotsPerOctave = 512;
  constexpr int kDenseMinExponent = -10;
  constexpr int kDenseMaxExponent = 36;
  constexpr double kMinRelativeDistance = 1e-9;

  Doubles knots;
  const auto add_knots_around = [&](double origin, int index, int knots_per_octave) {
    const double distance = std::exp2(static_cast<double>(index) / knots_per_octave);
    for (const double y : {origin - distance, origin + distance}) {
      if (y > lower && y < upper && std::abs(y - origin) > kMinRelativeDistance * std::abs(origin))
        knots.push_back(y);
    }
  };
  const bool is_finite = std::isfinite(upper - lower);
  if (is_finite) {
    const int cell_count = is_dense ? kDenseUniformCellCount : kUniformCellCount;
    for (int i = 0; i < cell_count; ++i) knots.push_back(lower + (upper - lower) * i / cell_count);
  } else if (is_dense) {
    const int end = kDenseMaxExponent * kDenseKnotsPerOctave;
    for (int i = kDenseMinExponent * kDenseKnotsPerOctave; i < end; ++i)
      add_knots_around(0, i, kDenseKnotsPerOctave);
  }
  const int knots_per_octave = is_finite ? 1 : kKnotsPerOctave;
  for (const double origin : {lower, 0.0, upper}) {
    if (!std::isfinite(origin) || origin < lower || origin > upper) continue;
    knots.push_back(origin);
    for (int i = kMinExponent * knots_per_octave; i <= kMaxExponent * knots_per_octave; ++i)
      add_knots_around(origin, i, knots_per_octave);
  }
  std::sort(knots.begin(), knots.end());
  knots.erase(std::unique(knots.begin(), knots.end()), knots.end());
  return knots;
}

// The cells are those of an adaptive quadrature. A call of the density is a call of an R function,
// so each one evaluates as many points as possible.
class FunctionDistribution : public TabulatedDistribution {
 public:
  FunctionDistribution(const DensityFunction& density, const Doubles& initial_knots)
      : density_(density) {
    knots_ = {initial_knots.front()};
    for (const Cell& cell : refine_cells(initial_knots))
      append_cell(cell.upper, cell.integral.value);
  }

  // By central differences.
  DensityDerivatives evaluate_density(double y) override {
    constexpr double kRelativeStep = 1e-4;        // Of the width of the cell.
    constexpr double kRoundingTolerance = 1e-13;  // A smaller relative change gives a slope of 0.
    const double step = kRelativeStep * get_cell_width(find_cell(y));
    const double left = std::max(y - step, get_lower_bound());
    const double right = std::min(y + step, get_upper_bound());
    const Doubles values = density_({left, y, right});
    const double left_slope = (values[1] - values[0]) / (y - left);
    const double right_slope = (values[2] - values[1]) / (right - y);
    const double curvature = (right_slope - left_slope) / step;
    double change = values[2] - values[0];
    if (!(std::abs(change) > kRoundingTolerance * values[1])) change = 0;
    const double integral = get_integral();
    return {y, values[1] / integral, change / (right - left) / integral, curvature / integral};
  }

  // Within a cell the density is close to a polynomial, so a few points resolve it.
  Doubles make_search_grid(double min_density) override {
    // All chosen empirically.
    constexpr double kMinCellMass = 1e-9;
    constexpr double kMinRelativeMeanDensity = 1e-2;
    constexpr double kPointsPerUnitMass = 400;
    constexpr double kMaxExtraPointsPerCell = 16;
    const Index cell_count = length(knots_) - 1;
    Doubles grid;
    for (Index cell = 0; cell < cell_count; ++cell) {
      const double width = get_cell_width(cell);
      const double mass = get_cell_integral(cell) / get_integral();
      if (!(mass > kMinRelativeMeanDensity * min_density * width) || mass < kMinCellMass) continue;
      const int step_count =
          1 + static_cast<int>(std::min(kPointsPerUnitMass * mass, kMaxExtraPointsPerCell));
      for (int j = 0; j <= step_count; ++j) grid.push_back(knots_[cell] + width * j / step_count);
    }
    // Points at both ends of each run of empty cells keep the modes on its two sides apart.
    const auto is_empty = [&](Index cell) {
      return cell >= 0 && get_cell_integral(cell) < kMinCellMass * get_integral();
    };
    for (Index cell = 0; cell < cell_count; ++cell) {
      if (is_empty(cell) != is_empty(cell - 1))
        grid.insert(grid.end(), {knots_[std::max<Index>(cell - 1, 0)], knots_[cell + 1]});
    }
    grid.insert(grid.end(), {get_lower_bound(), get_upper_bound()});
    std::sort(grid.begin(), grid.end());
    return grid;
  }

 private:
  struct Cell {
    double lower;
    double upper;
    QuadratureEstimate integral{};
  };

  // Sets the integral of each of the `cells`, with one call of the density.
  void integrate_cells(std::vector<Cell>& cells) const {
    Doubles nodes;
    for (const Cell& cell : cells) {
      for (Index j = 0; j < kKronrodNodeCount; ++j)
        nodes.push_back(cell.lower + (cell.upper - cell.lower) * (1 + get_kronrod_node(j)) / 2);
    }
    const Doubles values = density_(nodes);
    for (Index i = 0; i < length(cells); ++i) {
      const double half_width = (cells[i].upper - cells[i].lower) / 2;
      cells[i].integral = apply_kronrod_rule(&values[i * kKronrodNodeCount], half_width);
    }
  }

  // Bisects the cells between `knots` until their integrals are accurate, and returns them sorted.
  std::vector<Cell> refine_cells(const Doubles& knots) const {
    constexpr double kRelativeTolerance = 1e-13;
    constexpr double kMinRelativeWidth = 1e3 * kEpsilon;
    constexpr int kMaxDepth = 100;
    constexpr Index kMaxPendingCount = 50000;
    std::vector<Cell> pending;
    for (Index i = 1; i < length(knots); ++i) pending.push_back({knots[i - 1], knots[i]});
    std::vector<Cell> accepted;
    for (int depth = 0; !pending.empty(); ++depth) {
      integrate_cells(pending);
      double total = 0;
      for (const Cell& cell : pending) total += cell.integral.value;
      for (const Cell& cell : accepted) total += cell.integral.value;
      std::vector<Cell> halves;
      for (const Cell& cell : pending) {
        const double middle = find_bisection_point(cell.lower, cell.upper);
        const bool is_divisible = depth < kMaxDepth && length(halves) < kMaxPendingCount &&
                                  cell.upper - cell.lower > kMinRelativeWidth * std::abs(middle);
        if (is_divisible && cell.integral.error > kRelativeTolerance * total) {
          halves.push_back({cell.lower, middle});
          halves.push_back({middle, cell.upper});
        } else {
          accepted.push_back(cell);
        }
      }
      pending = std::move(halves);
    }
    std::sort(accepted.begin(), accepted.end(),
              [](const Cell& a, const Cell& b) { return a.lower < b.lower; });
    return accepted;
  }

  double integrate_cell(Index cell, double y) override {
    if (!(y > knots_[cell])) return 0;
    std::vector<Cell> partial_cell{Cell{knots_[cell], y}};
    integrate_cells(partial_cell);
    return partial_cell[0].integral.value;
  }

  const DensityFunction& density_;
};

}  // namespace

Region find_region_from_grid(const Doubles& grid, const Doubles& densities, double level) {
  return GridDistribution(grid, densities).find_region(level);
}

Region find_region_from_function(const DensityFunction& density, double lower, double upper,
                                 double level, double& integral) {
  // An integral of 0, or one in this range, suggests a normalised density with a narrow mode that
  // the knots missed; chosen empirically.
  constexpr double kMinPartialIntegral = 0.01;
  constexpr double kMaxPartialIntegral = 0.999;
  for (const bool is_dense : {false, true}) {
    FunctionDistribution distribution(density, make_initial_knots(lower, upper, is_dense));
    integral = distribution.get_integral();
    const bool may_lack_mode =
        integral == 0 || (integral > kMinPartialIntegral && integral < kMaxPartialIntegral);
    if (!is_dense && may_lack_mode) continue;
    if (integral > 0 && std::isfinite(integral)) return distribution.find_region(level);
    break;
  }
  return {};
}

}  // namespace metatrees
