#include "calibration/inverse_link.h"

#include "calibration/kernel_layout.h"

namespace metatrees {
namespace {

// In units of z. A lognormal of this scale is nearly symmetric, and at this spacing a mixture of
// them has no ripples.
constexpr double kGridKernelScale = 0.25;
constexpr double kGridSpacing = 0.3;
constexpr double kMaxUndividedScale = 0.33;
constexpr double kGridKernelDf = 30;
constexpr Index kGridRadius = 60;     // In cells on each side.
constexpr double kMaxGridZScore = 4;  // Of a wide component.

void add_lognormal_moments(const LogLink& link, const Support& support, double df, double location,
                           double variance, double weight, Mixture& out) {
  constexpr double kMaxLocation = 340;  // Keeps the squared scale finite and positive.
  const double mean = std::exp(std::clamp(location + variance / 2, -kMaxLocation, kMaxLocation));
  out.add_component(ComponentFamily::kStudent,
                    {df, std::clamp(mean - link.shift, support.lower, support.upper),
                     square(mean) * std::expm1(variance)},
                    weight);
}

}  // namespace

Support apply_link(const LogLink& link, Support support) {
  support.lower = link.apply(support.lower);
  support.upper = link.apply(support.upper);
  for (double& value : support.point_masses) value = link.apply(value);
  for (double& value : support.points) value = link.apply(value);
  return support;
}

// `offset` and `max_offset` are relative to the centre of the grid.
void InverseLinkMapper::add_to_grid(double offset, double variance, double weight,
                                    double max_offset) {
  const double scale = std::sqrt(variance - square(kGridKernelScale));
  const auto find_cell = [](double value) {
    const auto radius = static_cast<double>(kGridRadius);
    return std::lround(std::clamp(value / kGridSpacing, -radius, radius));
  };
  const Index first = find_cell(offset - kMaxGridZScore * scale);
  const Index last = find_cell(offset + kMaxGridZScore * scale);
  densities_.clear();
  double total = 0;
  for (Index cell = first; cell <= last; ++cell) {
    const double z = (static_cast<double>(cell) * kGridSpacing - offset) / scale;
    densities_.push_back(std::exp(-std::min(square(z), square(2 * kMaxGridZScore)) / 2));
    total += densities_.back();
  }
  const Index max_cell = find_cell(max_offset);
  for (Index cell = first; cell <= last; ++cell)
    grid_weights_[kGridRadius + std::min(cell, max_cell)] +=
        weight * densities_[cell - first] / total;
}

void InverseLinkMapper::map_mixture(const LogLink& link, const Support& support, double location,
                                    double max_location, Mixture& mixture) {
  mapped_.clear();
  grid_weights_.assign(2 * kGridRadius + 1, 0);
  for (Index c = 0; c < mixture.size(); ++c) {
    const auto [df, component_location, variance] = StudentParameters(mixture[c]);
    const double capped_location = std::min(component_location, max_location);
    if (variance > square(kMaxUndividedScale)) {
      add_to_grid(capped_location - location, variance, mixture.weights[c],
                  max_location - location);
    } else {
      add_lognormal_moments(link, support, df, capped_location, variance, mixture.weights[c],
                            mapped_);
    }
  }
  for (Index cell = -kGridRadius; cell <= kGridRadius; ++cell) {
    const double weight = grid_weights_[kGridRadius + cell];
    if (weight == 0) continue;
    add_lognormal_moments(link, support, kGridKernelDf,
                          location + static_cast<double>(cell) * kGridSpacing,
                          square(kGridKernelScale), weight, mapped_);
  }
  // Point masses return to their exact values.
  const Doubles& values = get_point_mass_values(support);
  for (const PointMass& point : mixture.point_masses) {
    const auto value = std::partition_point(values.begin(), values.end() - 1,
                                            [&](double y) { return link.apply(y) < point.value; });
    mapped_.add_point_mass(*value, point.mass);
  }
  mapped_.lower = support.lower;
  mapped_.upper = support.upper;
  std::swap(mixture, mapped_);
}

}  // namespace metatrees
