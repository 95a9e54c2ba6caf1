// The only source of folds. A plan is chosen from the dataset:
//
//   rows have times     Rolling origin (Tashman, 2000): each of 6 blocks of later rows is predicted
//                       from the rows before it. A cluster is held out whole too, unless most
//                       clusters run through every block: those are series, which continue.
//   rows have clusters  Grouped 5-fold: a cluster is held out whole.
//   otherwise           5-fold, stratified if the likelihood has strata.
//
// A plan is either nested or shared. Under a nested plan every base learner is fitted again, tuning
// included, on each fold's training rows, so nothing is learnt from its validation responses. Under
// a shared plan the learners are fitted once: each fold has its own model, but the folds share
// early stopping, feature screening and kernel hyperparameters. That is about three times faster.
// A k-fold plan is shared if there are at least 15 * (features + 4) clusters or independent rows.
// ResamplingOptions, in the source file, has these numbers.
#ifndef METATREES_DATA_RESAMPLING_PLAN_H
#define METATREES_DATA_RESAMPLING_PLAN_H
#include "data/dataset.h"

namespace metatrees {

constexpr Index kFoldCount = 5;  // The usual choice (Hastie, Tibshirani and Friedman, 2009).

// Rows are in increasing order.
struct Fold {
  Array<int> training_rows;
  Array<int> validation_rows;

  void serialize(Archive& archive) {
    archive.field("training_rows", training_rows);
    archive.field("validation_rows", validation_rows);
  }
};

enum class ResamplingMethod { kNone, kKFold, kGroupedKFold, kRollingOrigin, kGroupedRollingOrigin };

struct ResamplingPlan {
  ResamplingMethod method = ResamplingMethod::kNone;
  bool is_nested = false;
  std::vector<Fold> folds;

  const char* get_method_name() const;
};

// The plan whose out-of-fold predictions are stacked, calibrated and reported. `strata` has a value
// for each row, or is empty.
ResamplingPlan make_resampling_plan(const Dataset& data, Span<const int> strata, uint64_t seed);

// The k-fold or grouped k-fold partition on which base learners cross-validate themselves. Each row
// is a validation row exactly once. There must be two rows or more; a single cluster is divided.
std::vector<Fold> make_k_folds(const Dataset& data, Span<const int> strata, uint64_t seed,
                               Index max_fold_count = kFoldCount);

// Empty if no time has enough rows before it.
std::vector<Fold> make_rolling_origin_folds(Span<const int> times);

}  // namespace metatrees
#endif
