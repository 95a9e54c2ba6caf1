// Predicts a row's mean without building its density. An additive, piecewise linear model gives the
// mean's distance from the row's location, in units of its scale. It is distilled (Hinton, Vinyals
// and Dean, 2015) from the means of out-of-fold densities, and then corrected by a regression of
// its own residuals. A new row's density is tilted to have exactly that mean, so the two never
// disagree. A second model of the same form approximates the variance.
//
// A fit has a surrogate only if the tilt hardly changes its densities.
#ifndef METATREES_CALIBRATION_MEAN_SURROGATE_H
#define METATREES_CALIBRATION_MEAN_SURROGATE_H
#include "calibration/calibrator.h"
#include "calibration/kernel_layout.h"

namespace metatrees {

struct SurrogateQuery {
  LocationScale location_scale;  // In the outcome's own units.
  Floats inputs;                 // The first two are the standardised location and scale.
};

// An out-of-fold row.
struct SurrogateObservation {
  SurrogateQuery query;
  double weight;
  double response;
};

class MeanSurrogate {
 public:
  // `moments` are those of the densities of the first `observations`. Leaves the surrogate empty
  // unless it reproduces their means. Each row counts as `effective_sample_fraction` of an
  // independent one.
  void fit(Span<const SurrogateObservation> observations, Span<const RowMoments> moments,
           double effective_sample_fraction);

  bool is_empty() const { return mean_coefficients_.empty(); }

  // NaN unless the row is like those of fit(), and its mean is well within `support`. The surrogate
  // must not be empty.
  RowMoments predict(const SurrogateQuery& query, const Support& support) const;

  // Changes the average of the means by `shift`, and each in proportion to its row's scale.
  void shift_means(double shift);

  void serialize(Archive& archive);

 private:
  // An input lies between two knots, at `fraction` of the way from the one at `index`.
  struct KnotPosition {
    Index index;
    double fraction;

    double interpolate(const Doubles& values) const {
      return (1 - fraction) * values[index] + fraction * values[index + 1];
    }
  };

  // The mean squared difference from the densities' means, over two variances: those of the
  // densities, and that between their means.
  struct Discrepancy {
    double over_within_variance;
    double over_between_variance;
  };

  void fit_knots(Span<const SurrogateObservation> observations);
  Doubles regress(Span<const SurrogateObservation> observations, const Doubles& targets,
                  double ridge_row_count) const;
  Discrepancy measure_discrepancy(Span<const SurrogateObservation> observations,
                                  Span<const RowMoments> moments) const;
  void fit_residuals(Span<const SurrogateObservation> observations,
                     double effective_sample_fraction);
  KnotPosition locate_input(Index input, float value) const;
  RowMoments evaluate(const SurrogateQuery& query) const;

  Floats knots_;  // By input, and then by knot.
  // One for each knot, and then the intercept.
  Doubles mean_coefficients_;
  Doubles log_variance_coefficients_;
  double mean_scale_ = 1;  // Of the rows of fit().
};

}  // namespace metatrees
#endif
