// The base class of mixtures on the non-negative integers. It computes their cdf, quantiles,
// regions and CRPS from the pmf that each family in discrete.cpp supplies.
#ifndef METATREES_DISTRIBUTIONS_DISCRETE_DISTRIBUTION_H
#define METATREES_DISTRIBUTIONS_DISCRETE_DISTRIBUTION_H
#include "distributions/count_pmf.h"
#include "distributions/count_table.h"
#include "distributions/discrete.h"

namespace metatrees {

// The probability mass function (pmf) is enumerated once over the likely counts, or approximated by
// a CountTable if their range is too wide for that. Only the far tails need the cdf of each
// component.
class DiscreteDistribution : public Distribution {
 public:
  void set_mixture(const Mixture& mixture) override;

  double log_density(double y) override;
  double probability_mass(double y) override { return std::exp(log_density(y)); }

  double cdf(double y) override;

  double quantile(double probability) override;

  Region find_region(double level) override;

  double crps(double y) override;

  std::vector<PointMass> enumerate_likely_values();

 protected:
  virtual double get_max_value() const = 0;
  virtual double compute_log_pmf(const double* component, double y) const = 0;
  // Fills `masses` with the pmf of the consecutive integers from `first`.
  virtual void compute_masses(double first, Doubles& masses) = 0;
  // Whether the pmf is a smooth function of the value, which a CountTable needs.
  virtual bool is_count() const { return true; }

  const CountPmf& get_pmf();

  // The cdf at an integer 0 <= y < get_max_value() in a far tail. A finite support that is not wide
  // has no such tail.
  virtual double compute_tail_cdf(double y) { return get_table().cdf(y); }

 private:
  // Whether the range of likely counts is too wide to enumerate.
  bool is_wide();

  // Requires a previous call of is_wide(), which computes summaries_.
  const CountTable& get_table();

  // Enumerates a finite support in full, and an infinite one without `tail_probability` per tail.
  void enumerate_without_tails(double tail_probability);

  // Sets values_ and masses_ for the integers from `first` to `last`.
  void enumerate_values(double first, double last);

  // Sets likely_masses_ and likely_cdf_ on the first call for a mixture that is not wide.
  void tabulate_likely_values();

  Doubles values_;
  Doubles masses_;
  std::vector<CountTable::ComponentSummary> summaries_;
  Limits likely_values_;  // Integers, set by is_wide().
  Doubles likely_masses_;
  Doubles likely_cdf_;
  CountPmf pmf_;
  CountTable table_;
  bool is_wide_ = false;
  bool has_pmf_ = false;
  bool has_table_ = false;
};

}  // namespace metatrees
#endif
