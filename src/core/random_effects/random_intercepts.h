// Normal random intercepts for nested and crossed grouping factors, by penalised quasi-likelihood
// (Breslow and Clayton, 1993). Nested factors form a chain, whose posterior is exact after one pass
// up and one down. Crossed chains are backfitted. The variances follow the fixed-point iteration of
// Schall (1991), which for one chain and the identity link converges to the REML estimates.
#ifndef METATREES_RANDOM_EFFECTS_RANDOM_INTERCEPTS_H
#define METATREES_RANDOM_EFFECTS_RANDOM_INTERCEPTS_H
#include "common/runtime.h"
#include "random_effects/working_rows.h"

namespace metatrees {

// The grouping factors of the training rows.
struct GroupLayout {
  struct Factor {
    Index index;  // Among the factors of the keys.
    Index group_count;
    std::vector<int> parents;  // For each group, its group in the next factor of the chain, or 0.
  };
  using Chain = std::vector<Factor>;  // Each factor is nested in the next.

  explicit GroupLayout(RowKeys row_keys);

  RowKeys keys;
  // A factor with one row in each group is in no chain: its variance cannot be told from the noise.
  std::vector<Chain> chains;
};

class RandomIntercepts {
 public:
  void fit(const WorkingRows& working, const GroupLayout& layout, const Runtime& runtime);
  // Estimates the intercepts again, with the same variances.
  void refit_intercepts(const WorkingRows& working, const GroupLayout& layout,
                        const Runtime& runtime);

  // A factor whose group was not seen contributes its prior.
  EffectPrediction predict(const RowKeys& keys, Index row) const;
  double get_factor_variance(Index factor) const { return factors_[factor].variance; }
  double get_dispersion() const { return dispersion_; }
  void serialize(Archive& archive);

 private:
  struct FactorEffects {
    double variance = 0;
    // For each group. A variance is conditional on the intercepts of the other factors.
    Array<float> means;
    Array<float> variances;

    void serialize(Archive& archive);
  };
  class Fitter;

  double mean_ = 0;
  double dispersion_ = 1;
  std::vector<FactorEffects> factors_;
};

}  // namespace metatrees
#endif
