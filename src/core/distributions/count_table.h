// A piecewise polynomial approximation of the probability mass function (pmf) of a count whose
// range is too wide to enumerate. The pmf is a smooth function of the count, so the cost of the
// cdf, quantiles, CRPS and regions hardly depends on the size of the counts.
#ifndef METATREES_DISTRIBUTIONS_COUNT_TABLE_H
#define METATREES_DISTRIBUTIONS_COUNT_TABLE_H
#include <array>

#include "distributions/count_pmf.h"
#include "distributions/distribution.h"

namespace metatrees {

class CountTable {
 public:
  struct ComponentSummary {
    double mean;
    double sd;
  };

  // `max_count` is the end of the support, or infinite.
  void build(const CountPmf& pmf, const std::vector<ComponentSummary>& components,
             double max_count);
  double cdf(double y) const;
  double quantile(double probability) const;
  double crps(double y) const;
  Region find_region(double level) const;

 private:
  static constexpr int kNodeCount = 12;

  // The `size` consecutive counts from `first`. The polynomials are in t, which is -1 at
  // first - 1/2 and 1 at the last count + 1/2. A block of size 1 holds its exact mass.
  struct Block {
    double first = 0;
    double size = 1;
    double mass_before = 0;
    std::array<double, kNodeCount> pmf_coefficients{};
    std::array<double, kNodeCount + 1> sum_coefficients{};

    double get_last() const { return first + size - 1; }
    double transform_to_t(double y) const { return (2 * (y - first) + 1) / size - 1; }
    double evaluate_pmf(double y) const;
    double sum_up_to(double y) const;  // The unnormalised cdf.
  };

  static Block make_block(const CountPmf& pmf, double first, double size);
  const Block& find_block(double y) const;
  double evaluate_pmf(double y) const { return find_block(y).evaluate_pmf(y); }
  double get_first() const { return blocks_.front().first; }
  double get_last() const { return blocks_.back().get_last(); }
  double sum_squared_cdf_errors(const Block& block, double first, double last, double target) const;
  std::vector<PointMass> find_monotone_segments() const;
  Region find_counts_above(const std::vector<PointMass>& knots, double threshold) const;

  std::vector<Block> blocks_;
  double total_mass_ = 1;
};

}  // namespace metatrees
#endif
