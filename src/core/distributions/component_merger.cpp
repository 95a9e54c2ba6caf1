#include "distributions/component_merger.h"

#include "common/random.h"

namespace metatrees {
namespace {

constexpr int kNoBin = -1;

// The fixed grid, in multiples of `unit`; chosen empirically. Each band of scales is twice as wide
// as the one before and has half as many location cells per unit.
constexpr Index kScaleBandCount = 9;
constexpr Index kLocationCellCount = 129;
constexpr double kFirstBandMaxSquaredScale = 0.009;
constexpr double kFirstBandCellsPerUnit = 16;

// The adaptive grid; chosen empirically.
constexpr double kCellWidthInScales = 0.6;
constexpr double kHeavyTailMaxDf = 7.5;  // Components on different sides are never merged.
// About sqrt(2): puts the harmonic mean of the squared scales in the middle of a band.
constexpr double kBandOffset = 1.41;
constexpr double kMaxCellIndex = 1e15;  // Keeps std::llround() in range.

// The cell of the fixed grid for a standardised component.
Index find_grid_cell(double location, double squared_scale) {
  Index band = 0;
  double cells_per_unit = kFirstBandCellsPerUnit;
  double max_squared_scale = kFirstBandMaxSquaredScale;
  while (band + 1 < kScaleBandCount && squared_scale > max_squared_scale) {
    ++band;
    max_squared_scale *= 4;
    cells_per_unit /= 2;
  }
  const double position = location * cells_per_unit + kLocationCellCount / 2.0;
  return band * kLocationCellCount +
         static_cast<Index>(std::clamp(position, 0.0, kLocationCellCount - 1.0));
}

// A hash of the cell of the adaptive grid. `location` is relative to the mean of the mixture, and
// `mean_precision` is the weighted mean of 1 / squared_scale.
uint64_t hash_adaptive_cell(double df, double location, double squared_scale,
                            double mean_precision) {
  const int band = std::ilogb(kBandOffset * squared_scale * mean_precision);
  const double inverse_band_scale = std::sqrt(std::ldexp(mean_precision, -band));
  const double position =
      std::clamp(location * inverse_band_scale / kCellWidthInScales, -kMaxCellIndex, kMaxCellIndex);
  return derive_key(derive_key(std::llround(position), band), df < kHeavyTailMaxDf ? 0 : 1);
}

}  // namespace

ComponentMerger::ComponentMerger() : bin_of_cell_(kScaleBandCount * kLocationCellCount, kNoBin) {}

void ComponentMerger::merge(Mixture& mixture, double origin, double unit) {
  const double inverse_unit = 1 / unit;
  for (Index c = 0; c < mixture.size(); ++c) {
    const double weight = mixture.weights[c];
    if (!(weight > 0)) continue;
    const StudentParameters component(mixture[c]);
    const double location = (component.location - origin) * inverse_unit;
    const double squared_scale = component.squared_scale * inverse_unit * inverse_unit;
    const Index cell = find_grid_cell(location, squared_scale);
    int& bin_index = bin_of_cell_[cell];
    if (bin_index == kNoBin) {
      bin_index = static_cast<int>(bins_.size());
      bins_.push_back({cell, ComponentMoments(location)});
    }
    bins_[bin_index].moments.add_component(weight, component.df, location, squared_scale);
  }

  mixture.weights.clear();
  mixture.parameters.clear();
  for (const auto& [cell, moments] : bins_) {
    const double location = origin + unit * moments.mean();
    const double squared_scale = square(unit) * moments.variance();
    mixture.add_component(ComponentFamily::kStudent,
                          {moments.compute_df(), location, squared_scale}, moments.get_weight());
    bin_of_cell_[cell] = kNoBin;
  }
  bins_.clear();
}

ComponentMoments& AdaptiveComponentMerger::find_or_add_bin(uint64_t key, double location) {
  size_t slot = key % hash_table_.size();
  while (hash_table_[slot] != kNoBin && bins_[hash_table_[slot]].key != key)
    slot = (slot + 1) % hash_table_.size();
  if (hash_table_[slot] == kNoBin) {
    hash_table_[slot] = static_cast<int>(bins_.size());
    bins_.push_back({key, ComponentMoments(location)});
  }
  return bins_[hash_table_[slot]].moments;
}

void AdaptiveComponentMerger::merge(const Mixture& mixture, Mixture& out) {
  out.clear();
  if (mixture.size() == 0) return;
  const double first_location = StudentParameters(mixture[0]).location;
  double total_weight = 0;
  double offset_sum = 0;
  double precision_sum = 0;
  for (Index c = 0; c < mixture.size(); ++c) {
    const StudentParameters component(mixture[c]);
    total_weight += mixture.weights[c];
    offset_sum += mixture.weights[c] * (component.location - first_location);
    precision_sum += mixture.weights[c] / component.squared_scale;
  }
  if (!(total_weight > 0)) return;
  const double origin = first_location + offset_sum / total_weight;
  const double mean_precision = precision_sum / total_weight;

  bins_.clear();
  hash_table_.assign(2 * mixture.size() + 1, kNoBin);
  for (Index c = 0; c < mixture.size(); ++c) {
    const double weight = mixture.weights[c];
    if (!(weight > 0)) continue;
    const auto [df, absolute_location, squared_scale] = StudentParameters(mixture[c]);
    const double location = absolute_location - origin;
    const uint64_t key = hash_adaptive_cell(df, location, squared_scale, mean_precision);
    const double variance = squared_scale * df / (df - 2);
    find_or_add_bin(key, location).add_component(weight, df, location, variance);
  }

  for (const Bin& bin : bins_) {
    const double df = bin.moments.compute_df();
    const double squared_scale = bin.moments.variance() * (df - 2) / df;
    out.add_component(ComponentFamily::kStudent, {df, origin + bin.moments.mean(), squared_scale},
                      bin.moments.get_weight());
  }
}

}  // namespace metatrees
