// Equally spaced values, and the distribution of a variable that is rounded to them.
#ifndef METATREES_DISTRIBUTIONS_LATTICE_H
#define METATREES_DISTRIBUTIONS_LATTICE_H
#include "distributions/distribution.h"

namespace metatrees {

// The values origin + k * spacing, for all integers k.
struct Lattice {
  double origin = 0;
  double spacing = 0;  // 0 for the origin alone, and NaN for the whole real line.

  bool has_spacing() const { return spacing > 0; }
  double get_position(double y) const { return (y - origin) / spacing; }
  double get_value(double position) const { return origin + position * spacing; }
  double round(double y) const { return get_value(std::round(get_position(y))); }

  // Becomes the coarsest lattice that contains x + weight * y, for x in this one and y in `other`.
  void add(const Lattice& other, double weight);
};

// The coarsest lattice that contains the values of `points`, of which there is at least one.
Lattice find_lattice(Span<const PointMass> points);

// If the mixture has only point masses, they must be on the lattice, and all results are exact.
// Otherwise it must be wide relative to the spacing, since the moments and the CRPS are those of
// the variable before rounding.
class RoundedDistribution : public Distribution {
 public:
  // `base` is the distribution of `mixture`. It must stay alive and unchanged until the next call.
  void set_base(Distribution& base, const Mixture& mixture, Lattice lattice);

  double log_density(double y) override;
  double cdf(double y) override { return base_->cdf(find_cell_end(y)); }
  double log_survival(double y) override { return base_->log_survival(find_cell_end(y)); }
  double probability_mass(double y) override;
  double quantile(double probability) override;
  double mean() override { return base_->mean(); }
  double variance() override { return base_->variance(); }
  double crps(double y) override { return base_->crps(y); }
  Region find_region(double level) override;
  Span<const PointMass> get_point_masses() const override;
  double draw(Random& random) override { return lattice_.round(base_->draw(random)); }

 private:
  bool is_on_lattice(double y) const;
  double find_cell_end(double y) const;
  double compute_interval_mass(double lower, double upper);

  Distribution* base_ = nullptr;
  Lattice lattice_;
  bool is_enumerated_ = false;
};

}  // namespace metatrees
#endif
