// A distribution's quantile function as a piecewise linear function of the normal score. A point
// mass is a flat piece, so its value and its probability are exact.
#ifndef METATREES_DEPENDENCE_QUANTILE_TABLE_H
#define METATREES_DEPENDENCE_QUANTILE_TABLE_H
#include <array>

#include "distributions/distribution.h"

namespace metatrees {

// Whether the components of `mixture` are distributions on the integers.
bool has_integer_components(const Mixture& mixture);

// Whether `distribution`, which is that of `mixture`, consists of its point masses.
bool has_only_point_masses(Distribution& distribution, const Mixture& mixture);

class QuantileTable {
 public:
  void build(Distribution& distribution, const Mixture& mixture);

  // Whether the table is a step function with every step of the distribution.
  bool is_exact() const { return is_exact_; }
  // The correlation of the variable with its normal score; 1 for a constant.
  double get_score_correlation() const { return score_correlation_; }

  // Replaces normal scores by their quantiles.
  void transform(Span<double> scores) const;

 private:
  // Scores are clamped to this range, which omits a probability of 1.6e-6.
  static constexpr double kMaxScore = 4.8;
  static constexpr Index kGuideSize = 256;

  struct Knot {
    double score;
    double value;
    double slope = 0;  // Up to the next knot.
  };

  void add_step(double value, double mass_below, double mass, bool is_adjacent);
  void add_adjacent_steps(const std::vector<PointMass>& points);
  void add_isolated_steps(Distribution& distribution, bool is_integer);
  void interpolate_quantiles(Distribution& distribution);
  bool spans_gap(Index knot) const;
  Doubles find_refinement_scores() const;
  void update_slopes_and_moments();
  void build_guide();

  std::vector<Knot> knots_;
  std::array<int, kGuideSize + 1> guide_{};  // The knot at the start of each cell of scores.
  bool is_exact_ = false;
  bool rounds_to_integers_ = false;
  double variance_ = 0;
  double score_correlation_ = 1;
};

}  // namespace metatrees
#endif
