// The statistics from which scores of censored event times are made. The columns of `data.y` are
// the time, the status and the time of entry. At equal times, events precede censorings, and
// censorings precede entries.
#ifndef METATREES_DATA_SURVIVAL_SCORES_H
#define METATREES_DATA_SURVIVAL_SCORES_H
#include "conjugate/family.h"

namespace metatrees {

struct KaplanMeierCurve {
  Doubles times;
  Doubles survival;       // Just after each time.
  Doubles log_variances;  // Of the log of the survival, by Greenwood's formula.
};

// The estimator of Kaplan and Meier (1958), for the events or for the censoring.
KaplanMeierCurve compute_kaplan_meier(const Observations& data, bool is_for_censoring);

// For each row, the total weight of the other rows in pairs of each kind (Harrell et al., 1982).
struct ConcordanceCounts {
  Doubles comparable;  // One of the two had its event while the other was at risk.
  Doubles concordant;  // Comparable, and in the predicted order. A tied prediction counts half.
};

ConcordanceCounts count_concordant_pairs(const Observations& data, const Doubles& predicted_times);

}  // namespace metatrees
#endif
