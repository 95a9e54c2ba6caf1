// The fixed set of Student kernels of a binned kernel density estimate, and the histograms over
// them. The kernels lie at quantiles of the standardised out-of-fold residuals, and each has its
// own bandwidth. A histogram has a slot for each kernel, then for each bin of the responses, and
// then for each value that has a point mass.
#ifndef METATREES_CALIBRATION_KERNEL_LAYOUT_H
#define METATREES_CALIBRATION_KERNEL_LAYOUT_H
#include "calibration/density_hyperparameters.h"
#include "calibration/support.h"
#include "tree/flat_tree.h"

namespace metatrees {

// A row's location and scale, in the outcome's own units.
struct LocationScale {
  double location;
  double scale;
  double extrapolation;  // The extrapolation term of the location, in typical out-of-fold errors.
};

// An out-of-fold row.
struct DensityObservation {
  double response;
  double weight;
  LocationScale location_scale;

  double compute_residual() const {
    return (response - location_scale.location) / location_scale.scale;
  }
};

// An out-of-fold row's two slots of a histogram.
struct HistogramEntry {
  int residual_slot;
  int response_slot;
  float weight;
};

struct StudentKernel {
  double df;
  double location;
  double scale;
};

// The values that have a slot of their own, in increasing order.
inline const Doubles& get_point_mass_values(const Support& support) {
  return support.is_discrete() ? support.points : support.point_masses;
}
// The index of `value` among them, or kNone.
Index find_point_mass(const Support& support, double value);

class KernelLayout {
 public:
  // Returns an entry for each of `observations`.
  std::vector<HistogramEntry> fit(Span<const DensityObservation> observations,
                                  const Support& support,
                                  const DensityHyperparameters& hyperparameters);

  Index get_kernel_count() const { return knots_.size(); }
  Index get_first_point_mass_slot() const { return knots_.size() + response_bins_.size(); }
  Index count_slots(const Support& support) const {
    return get_first_point_mass_slot() + length(get_point_mass_values(support));
  }

  // The mean of the values that a kernel represents, in the outcome's units.
  double get_knot(Index kernel, const LocationScale& row) const {
    return row.location + row.scale * knots_[kernel];
  }
  StudentKernel get_kernel(Index kernel, const LocationScale& row, const Support& support) const {
    const double location = row.location + row.scale * locations_[kernel];
    return {dfs_[kernel], std::clamp(location, support.lower, support.upper),
            row.scale * bandwidths_[kernel]};
  }

  // Linear binning: divides the mass of each response bin of `histogram` between the kernels on
  // either side of it, and adds it to `kernel_masses`, which may be the start of `histogram`.
  void bin_responses(const LocationScale& row, const double* histogram,
                     double* kernel_masses) const;

  void serialize(Archive& archive);

 private:
  // For each kernel, in units of a row's scale from its location.
  Array<double> knots_;
  Array<double> locations_;  // They differ from the knots only in fits of format 2.
  Array<double> bandwidths_;
  Array<double> dfs_;

  Array<double> response_bins_;  // The mean of each, in the outcome's units.
};

}  // namespace metatrees
#endif
