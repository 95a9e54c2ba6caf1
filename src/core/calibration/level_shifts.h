// The offsets that R/level-shifts.R gives the training rows, as a step function of the time
// feature.
#ifndef METATREES_CALIBRATION_LEVEL_SHIFTS_H
#define METATREES_CALIBRATION_LEVEL_SHIFTS_H
#include "data/dataset.h"

namespace metatrees {

struct LevelShifts {
  int feature = kNone;
  // For each shift, in order of time: its raw time, which scale_times() replaces by the scaled one,
  // and the offset before it. The offset after the last is 0.
  Doubles times;
  Doubles offsets;

  // Moves each time to the scaled value of the first row from that time on.
  void scale_times(const Dataset& data) {
    const MatrixView raw = data.get_raw_features().x;
    for (double& time : times) {
      double scaled_time = kInfinity;
      for (Index row = 0; row < data.row_count; ++row) {
        if (raw(row, feature) >= time)
          scaled_time = std::min<double>(scaled_time, data.get_scaled_row(row)[feature]);
      }
      time = scaled_time;
    }
  }

  double get_offset(const float* scaled_row) const {
    for (Index k = 0; k < length(times); ++k) {
      if (scaled_row[feature] < times[k]) return offsets[k];
    }
    return 0;
  }

  void serialize(Archive& archive) {
    archive.field("feature", feature);
    archive.field("times", times);
    archive.field("offsets", offsets, length(times));
  }
};

}  // namespace metatrees
#endif
