// The parameters of a predictive distribution, which is a finite mixture with optional point masses
// and bounds, and the interface of the models that predict one for each row.
#ifndef METATREES_DISTRIBUTIONS_MIXTURE_H
#define METATREES_DISTRIBUTIONS_MIXTURE_H
#include <memory>

#include "distributions/piecewise_linear_hazard.h"

namespace metatrees {

// The families of components, each with its parameters in storage order.
enum class ComponentFamily {
  kStudent,           // df, D locations, D x D scale matrix (the squared scale if D = 1)
  kCategorical,       // the probability of each class
  kNegativeBinomial,  // size, mean
  kBetaBinomial,      // alpha, beta, number of trials
  kLomax,             // shape, scale
  kSurvival,          // shape and scale of the Lomax distribution of the baseline cumulative hazard
  kGamma,             // shape, rate
  kInverseGamma,      // shape, scale
  kBeta,              // alpha, beta
  kCovariance         // df and scale entries (1, 1), (2, 1), (2, 2) of a 2 x 2 inverse-Wishart
};

// The parameters of a univariate kStudent component, by name.
struct StudentParameters {
  double df;
  double location;
  double squared_scale;

  explicit StudentParameters(const double* parameters)
      : df(parameters[0]), location(parameters[1]), squared_scale(parameters[2]) {}
};

constexpr Index count_student_parameters(Index dimension) {
  return 1 + dimension + dimension * dimension;
}

struct PointMass {
  double value;
  double mass;
};

// The closed range of values that are possible. The default is empty.
struct Limits {
  double lower = kInfinity;
  double upper = -kInfinity;

  bool is_empty() const { return lower > upper; }
  bool contains(double y) const { return y >= lower && y <= upper; }
};

// Components of one family, and point masses. The weights and the masses together sum to 1.
struct Mixture {
  ComponentFamily family = ComponentFamily::kStudent;
  Index parameter_count = 0;  // Per component.
  Doubles weights;
  Doubles parameters;  // parameter_count values for each component in turn.
  // Strictly increasing in value. Only continuous families have point masses.
  std::vector<PointMass> point_masses;
  // Each kStudent component is truncated to [lower, upper] and keeps its weight.
  double lower = -kInfinity;
  double upper = kInfinity;
  // The point masses are consecutive values of a discrete scale, such as a rating, so a
  // highest-density region joins adjacent ones into an interval.
  bool has_discrete_support = false;
  // Inferred bounds and grids may be wrong. A value within `limits` that they exclude has a density
  // that keeps its log score finite, and is too small to affect any other statistic.
  Limits limits;
  PiecewiseLinearHazard baseline_hazard;  // Only for kSurvival.
  double time_resolution = 0;             // If positive, event times are rounded to its multiples.

  // The number of components, and the parameters of one.
  Index size() const { return length(weights); }
  double* operator[](Index component) { return parameters.data() + component * parameter_count; }
  const double* operator[](Index component) const {
    return parameters.data() + component * parameter_count;
  }

  bool is_bounded() const { return lower > -kInfinity || upper < kInfinity; }
  // The number of outcomes D of a kStudent mixture: D^2 <= 1 + D + D^2 < (D + 1)^2.
  Index get_dimension() const { return static_cast<Index>(std::sqrt(parameter_count)); }

  // Keeps the allocated memory, `family` and `parameter_count`.
  void clear() {
    weights.clear();
    parameters.clear();
    point_masses.clear();
    lower = -kInfinity;
    upper = kInfinity;
    has_discrete_support = false;
    limits = {};
    baseline_hazard.clear();
    time_resolution = 0;
  }

  // Adds `mass` to the point mass at `value`, which is created if there is none.
  void add_point_mass(double value, double mass) {
    if (point_masses.empty() || value > point_masses.back().value) {
      point_masses.push_back({value, mass});
      return;
    }
    const auto position =
        std::lower_bound(point_masses.begin(), point_masses.end(), value,
                         [](const PointMass& point, double y) { return point.value < y; });
    if (position->value == value) {
      position->mass += mass;
    } else {
      point_masses.insert(position, {value, mass});
    }
  }

  // Appends a component with `count` zero parameters, and returns them for the caller to set.
  double* add_component(ComponentFamily component_family, Index count, double weight) {
    start_component(component_family, count, weight);
    const double zero = 0;  // Compilers inline push_back() only for an lvalue.
    for (Index j = 0; j < count; ++j) parameters.push_back(zero);
    return (*this)[size() - 1];
  }
  void add_component(ComponentFamily component_family, std::initializer_list<double> values,
                     double weight) {
    start_component(component_family, length(values), weight);
    for (const double value : values) parameters.push_back(value);
  }

  // Adds the components and point masses of `other`, and takes over its family and bounds.
  void append(const Mixture& other) {
    for (const PointMass& point : other.point_masses) add_point_mass(point.value, point.mass);
    lower = other.lower;
    upper = other.upper;
    limits = other.limits;
    has_discrete_support = has_discrete_support || other.has_discrete_support;
    if (other.size() == 0) return;
    baseline_hazard = other.baseline_hazard;
    time_resolution = other.time_resolution;
    family = other.family;
    parameter_count = other.parameter_count;
    weights.insert(weights.end(), other.weights.begin(), other.weights.end());
    parameters.insert(parameters.end(), other.parameters.begin(), other.parameters.end());
  }

 private:
  void start_component(ComponentFamily component_family, Index count, double weight) {
    family = component_family;
    parameter_count = count;
    weights.push_back(weight);
  }
};

// The quantity whose distribution is predicted: a new observation, or its conditional mean. For a
// categorical response, the mean is the probability of the class `class_index` (zero-based).
struct PredictionTarget {
  bool is_mean = false;
  Index class_index = 0;
};

// Predicts the mixture of any row on demand. Each thread has its own instance. Rows are zero-based,
// and every output mixture is empty on entry.
class Predictor {
 public:
  virtual ~Predictor() = default;
  virtual void predict_mixture(Index row, Mixture& out) = 0;

  // The most rows that PredictiveEvaluator passes to one call of predict_mixtures().
  virtual Index get_max_block_size() const { return 64; }

  // Writes the mixture of rows[i] to out[i]. The rows may be in any order and may repeat. The
  // partition into blocks depends on the numbers of rows and threads, so an override must give a
  // row the same mixture in any block.
  virtual void predict_mixtures(Span<const Index> rows, Span<Mixture> out) {
    for (Index i = 0; i < rows.size; ++i) predict_mixture(rows[i], out[i]);
  }
};

}  // namespace metatrees
#endif
