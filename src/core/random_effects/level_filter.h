// Follows the level of each series with a Kalman filter, so that a forecast starts from the recent
// residuals, and becomes less certain with its horizon. The parameters of the LevelProcess maximise
// the filter's likelihood. The process is left out unless it improves Akaike's criterion.
//
// With the identity link each series has its own scale. It multiplies the noise, and a power of it
// multiplies the process.
#ifndef METATREES_RANDOM_EFFECTS_LEVEL_FILTER_H
#define METATREES_RANDOM_EFFECTS_LEVEL_FILTER_H
#include "common/runtime.h"
#include "random_effects/level_process.h"
#include "random_effects/series_index.h"
#include "random_effects/working_rows.h"

namespace metatrees {

// Those of a series of scale 1.
struct LevelParameters {
  LevelProcess process;
  double noise_variance = 0;  // With a log link, that of an effect of each observation.
  double scale_exponent = 0;

  LevelParameters rescale(double series_scale) const {
    LevelParameters scaled = *this;
    const double multiplier = std::pow(series_scale, 2 * scale_exponent);
    scaled.process.smooth_variance *= multiplier;
    scaled.process.rough_variance *= multiplier;
    scaled.noise_variance *= square(series_scale);
    return scaled;
  }
};

class LevelFilter {
 public:
  // `order` is from SeriesIndex::fit().
  void fit(const WorkingRows& working, const SeriesIndex& index, Span<const SeriesRow> order,
           const Runtime& runtime);
  // Follows other rows with the same parameters, if those predict them better than no process does.
  void refit_states(const WorkingRows& working, const SeriesIndex& index,
                    Span<const SeriesRow> order);
  // Reads only the rows before `position`, so a training time gets its one-step forecast.
  EffectPrediction predict(const SeriesPosition& position) const;
  void serialize(Archive& archive);

 private:
  void store_states(const WorkingRows& working, const SeriesIndex& index,
                    Span<const SeriesRow> order);

  bool is_active_ = false;
  LevelParameters parameters_;
  Array<double> series_scales_;
  double one_step_variance_ = 0;  // The median of `cell_variances_`.
  Array<float> cell_levels_;
  Array<float> cell_variances_;
  Array<double> final_states_;  // For each series, the values of its last LevelState.
};

}  // namespace metatrees
#endif
