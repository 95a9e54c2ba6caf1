// Random subsets of a dataset's rows and features, as one tree or one batch of trees reads them.
#ifndef METATREES_DATA_SUBSAMPLE_H
#define METATREES_DATA_SUBSAMPLE_H
#include "data/dataset.h"
#include "data/target_encoding.h"

namespace metatrees {

// Above this many rows, a model's sample grows as the square root of the data. Bounds the cost.
constexpr Index kLargeRowCount = 50000;

inline Index get_max_rows_per_model(Index row_count) {
  const double limit = std::sqrt(kLargeRowCount * static_cast<double>(row_count));
  return std::min(row_count, static_cast<Index>(limit));
}

// At most `max_count` of the rows, in random order.
std::vector<int> sample_rows(Span<const int> rows, Index max_count, Random& random);

// At most `max_count` indices, drawn by weight without replacement (Efraimidis and Spirakis, 2006),
// in increasing order.
std::vector<int> sample_features(const Doubles& weights, Index max_count, Random& random);

// A dense row-major copy of some rows and features.
struct Subsample {
  std::vector<int> rows;               // Indices into the dataset.
  std::vector<int> features;           // Index feature_count + k stands for base score k.
  const float* base_scores = nullptr;  // `base_score_count` for each row of the dataset.
  Index base_score_count = 0;

  Index row_stride = 0;
  Floats values;
  Floats weights;

  // Fills the last three members from the others. Each categorical feature is target encoded from
  // the `residuals` of the first `training_row_count` rows, and its codes are added to `encoding`.
  void gather(const Dataset& data, const float* residuals, Index training_row_count, Random& random,
              TargetEncodingBuilder& encoding);
};

}  // namespace metatrees
#endif
