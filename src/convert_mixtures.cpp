// Conversions of mixtures and regions to and from R lists.
#include <cstring>

#include "convert.h"

namespace metatrees {
namespace {

const NameTable<ComponentFamily> kComponentFamilyNames = {
    {"student", ComponentFamily::kStudent},
    {"categorical", ComponentFamily::kCategorical},
    {"negative_binomial", ComponentFamily::kNegativeBinomial},
    {"beta_binomial", ComponentFamily::kBetaBinomial},
    {"lomax", ComponentFamily::kLomax},
    {"survival", ComponentFamily::kSurvival},
    {"gamma", ComponentFamily::kGamma},
    {"inverse_gamma", ComponentFamily::kInverseGamma},
    {"beta", ComponentFamily::kBeta},
    {"covariance", ComponentFamily::kCovariance}};

const char* get_component_family_name(ComponentFamily family) {
  const auto* match = std::find_if(kComponentFamilyNames.begin(), kComponentFamilyNames.end(),
                                   [&](const auto& entry) { return entry.second == family; });
  return match->first;
}

// A univariate Student component in single precision, relative to the origin and the unit of its
// mixture.
struct PackedComponent {
  float weight;
  float df;
  float location;
  float scale;
};
constexpr Index kIntsPerPackedComponent = sizeof(PackedComponent) / sizeof(int);

// Appends the components of `mixture`, and its origin and unit: the location and the scale of the
// heaviest. Returns false if rounding could move a component by 1e-3 of its scale.
bool pack_components(const Mixture& mixture, std::vector<PackedComponent>& components,
                     Doubles& origins_and_units) {
  constexpr double kMaxScaledDistance = 1e4;
  constexpr double kMaxScaleRatio = 1e30;
  if (mixture.size() == 0) {
    origins_and_units.insert(origins_and_units.end(), {0, 1});
    return true;
  }
  if (mixture.family != ComponentFamily::kStudent || mixture.get_dimension() != 1) return false;
  const Doubles& weights = mixture.weights;
  const StudentParameters heaviest(
      mixture[std::max_element(weights.begin(), weights.end()) - weights.begin()]);
  const double unit = std::sqrt(heaviest.squared_scale);
  origins_and_units.insert(origins_and_units.end(), {heaviest.location, unit});
  for (Index c = 0; c < mixture.size(); ++c) {
    const StudentParameters component(mixture[c]);
    const double location = (component.location - heaviest.location) / unit;
    const double scale = std::sqrt(component.squared_scale) / unit;
    const bool is_representable = std::abs(location) < kMaxScaledDistance * scale &&
                                  std::max(scale, 1 / scale) < kMaxScaleRatio;
    if (!is_representable) return false;
    components.push_back({static_cast<float>(weights[c]), static_cast<float>(component.df),
                          static_cast<float>(location), static_cast<float>(scale)});
  }
  return true;
}

}  // namespace

List write_regions(const std::vector<Region>& regions) {
  std::vector<int> rows;
  Doubles lower_bounds;
  Doubles upper_bounds;
  Doubles masses;
  for (int i = 0; i < length(regions); ++i) {
    for (const Interval& interval : regions[i]) {
      rows.push_back(i + 1);
      lower_bounds.push_back(interval.lower);
      upper_bounds.push_back(interval.upper);
      masses.push_back(interval.mass);
    }
  }
  return List::create(_["row"] = to_r(rows), _["lower"] = to_r(lower_bounds),
                      _["upper"] = to_r(upper_bounds), _["mass"] = to_r(masses));
}

List write_mixtures(const std::vector<Mixture>& mixtures) {
  Mixture combined;  // The components of all rows, and the fields that the rows share.
  std::vector<int> component_ends;
  std::vector<int> point_mass_ends;
  Doubles point_mass_values;
  Doubles point_mass_probabilities;
  Doubles knot_hazards;
  for (const Mixture& mixture : mixtures) {
    combined.append(mixture);
    combined.point_masses.clear();
    component_ends.push_back(static_cast<int>(combined.size()));
    for (const PointMass& point : mixture.point_masses) {
      point_mass_values.push_back(point.value);
      point_mass_probabilities.push_back(point.mass);
    }
    point_mass_ends.push_back(static_cast<int>(point_mass_values.size()));
    const Doubles& hazards = mixture.baseline_hazard.knot_hazards;
    knot_hazards.insert(knot_hazards.end(), hazards.begin(), hazards.end());
  }
  return List::create(
      _["component_type"] = get_component_family_name(combined.family),
      _["width"] = static_cast<int>(combined.parameter_count), _["weight"] = to_r(combined.weights),
      _["parameters"] = to_r(combined.parameters), _["ends"] = to_r(component_ends),
      _["bounds"] = to_r(Doubles{combined.lower, combined.upper}),
      _["limits"] = to_r(Doubles{combined.limits.lower, combined.limits.upper}),
      _["is_discrete"] = combined.has_discrete_support, _["spacing"] = combined.time_resolution,
      _["point_mass_values"] = to_r(point_mass_values),
      _["point_mass_probabilities"] = to_r(point_mass_probabilities),
      _["point_mass_ends"] = to_r(point_mass_ends),
      _["knots"] = to_r(combined.baseline_hazard.knot_times), _["hazards"] = to_r(knot_hazards));
}

List write_packed_mixtures(const std::vector<Mixture>& mixtures) {
  List list = write_mixtures(mixtures);
  std::vector<PackedComponent> components;
  Doubles origins_and_units;
  for (const Mixture& mixture : mixtures) {
    if (!pack_components(mixture, components, origins_and_units)) return list;
  }
  if (components.empty()) return list;
  std::vector<int> bits(components.size() * kIntsPerPackedComponent);
  std::memcpy(bits.data(), components.data(), bits.size() * sizeof(int));
  list["weight"] = to_r(Doubles());
  list["parameters"] = to_r(Doubles());
  list["packed_components"] = to_r(bits);
  list["origins_and_units"] = to_r(origins_and_units);
  return list;
}

StoredMixtures::StoredMixtures(SEXP mixtures)
    : family_(
          look_up_name(read_field<std::string>(mixtures, "component_type"), kComponentFamilyNames)),
      parameter_count_(read_field<int>(mixtures, "width")),
      component_ends_(view_vector<int>(mixtures, "ends")),
      weights_(view_vector<double>(mixtures, "weight")),
      parameters_(view_vector<double>(mixtures, "parameters")),
      packed_components_(view_vector<int>(mixtures, "packed_components")),
      origins_and_units_(view_vector<double>(mixtures, "origins_and_units")),
      point_mass_ends_(view_vector<int>(mixtures, "point_mass_ends")),
      point_mass_values_(view_vector<double>(mixtures, "point_mass_values")),
      point_mass_probabilities_(view_vector<double>(mixtures, "point_mass_probabilities")),
      bounds_(view_vector<double>(mixtures, "bounds")),
      limits_(view_vector<double>(mixtures, "limits")),
      knot_times_(view_vector<double>(mixtures, "knots")),
      knot_hazards_(view_vector<double>(mixtures, "hazards")),
      time_resolution_(view_vector<double>(mixtures, "spacing")),
      has_discrete_support_(Rf_asLogical(get_field(mixtures, "is_discrete")) == 1) {}

// The weights are normalised again, to the mass that the point masses of `out` leave.
void StoredMixtures::unpack_components(Index row, Mixture& out) const {
  const double origin = origins_and_units_[2 * row];
  const double unit = origins_and_units_[2 * row + 1];
  double total_weight = 0;
  for (Index c = row == 0 ? 0 : component_ends_[row - 1]; c < component_ends_[row]; ++c) {
    PackedComponent component{};
    std::memcpy(&component, &packed_components_[c * kIntsPerPackedComponent], sizeof component);
    out.add_component(
        family_, {component.df, origin + unit * component.location, square(unit * component.scale)},
        component.weight);
    total_weight += component.weight;
  }
  double remaining_mass = 1;
  for (const PointMass& point : out.point_masses) remaining_mass -= point.mass;
  if (!(total_weight > 0 && remaining_mass > 0)) return;
  for (double& weight : out.weights) weight *= remaining_mass / total_weight;
}

void StoredMixtures::copy_components(Index row, Mixture& out) const {
  for (Index c = row == 0 ? 0 : component_ends_[row - 1]; c < component_ends_[row]; ++c) {
    double* parameters = out.add_component(family_, parameter_count_, weights_[c]);
    std::copy_n(&parameters_[c * parameter_count_], parameter_count_, parameters);
  }
}

void StoredMixtures::predict_mixture(Index row, Mixture& out) {
  if (point_mass_ends_.size > 0) {
    for (Index k = row == 0 ? 0 : point_mass_ends_[row - 1]; k < point_mass_ends_[row]; ++k)
      out.add_point_mass(point_mass_values_[k], point_mass_probabilities_[k]);
  }
  if (packed_components_.size > 0) {
    unpack_components(row, out);
  } else {
    copy_components(row, out);
  }
  // There is one pair of each for all rows, or one for each row.
  const Index offset = bounds_.size > 2 ? 2 * row : 0;
  if (bounds_.size > 0) {
    out.lower = bounds_[offset];
    out.upper = bounds_[offset + 1];
  }
  if (limits_.size > 0) out.limits = {limits_[offset], limits_[offset + 1]};
  out.has_discrete_support = has_discrete_support_;
  for (Index j = 0; j < knot_times_.size; ++j)
    out.baseline_hazard.add_knot(knot_times_[j], knot_hazards_[row * knot_times_.size + j]);
  if (time_resolution_.size > 0) out.time_resolution = time_resolution_[0];
}

}  // namespace metatrees
