// The distribution of scale * X + shift.
#ifndef METATREES_DISTRIBUTIONS_AFFINE_H
#define METATREES_DISTRIBUTIONS_AFFINE_H
#include "distributions/distribution.h"

namespace metatrees {

struct AffineMap {
  double scale = 1;  // May be negative or zero.
  double shift = 0;

  double apply(double x) const { return scale == 0 ? shift : scale * x + shift; }
};

class AffineDistribution : public Distribution {
 public:
  // `base` is the distribution of X. It must stay alive and unchanged until the next call.
  void set_base(Distribution& base, AffineMap map);

  double log_density(double y) override;
  double cdf(double y) override;
  double log_survival(double y) override;
  double probability_mass(double y) override;
  double quantile(double probability) override;
  double mean() override { return map_.apply(base_->mean()); }
  double variance() override { return is_constant() ? 0 : square(map_.scale) * base_->variance(); }
  double crps(double y) override;
  Region find_region(double level) override;
  Span<const PointMass> get_point_masses() const override { return point_masses_; }
  double draw(Random& random) override { return map_.apply(base_->draw(random)); }

 private:
  bool is_constant() const { return map_.scale == 0; }
  bool is_image(double x, double y) const;
  double invert(double y) const;
  double compute_upper_tail(double x);

  Distribution* base_ = nullptr;
  AffineMap map_;
  std::vector<PointMass> point_masses_;
};

}  // namespace metatrees
#endif
