// What the errors of a forest's predictions share: the error of the fit, and random effects.
#ifndef METATREES_DEPENDENCE_FOREST_DEPENDENCE_H
#define METATREES_DEPENDENCE_FOREST_DEPENDENCE_H
#include "dependence/copula.h"
#include "dependence/fit_error.h"

namespace metatrees {

// Out-of-fold residuals, as estimate_components() takes them. They may have no columns.
struct HeldOutResiduals {
  MatrixView values;
  Span<const double> origins;
};

struct PredictedRow {
  bool is_mean;      // Whether the mean is predicted, rather than an observation.
  double precision;  // Of an observation, relative to an average training row's.
  // The variance that the forest gives the mean, over an observation's. Only read for a forecast.
  double mean_fraction;
};

class ForestDependence {
 public:
  // `population` is from the forest for new groups, and `conditional` from that for seen groups.
  void fit(const FitErrorData& data, const HeldOutResiduals& population,
           const HeldOutResiduals& conditional, Runtime& runtime);
  void serialize(Archive& archive);

  // `error` is in units of the noise of an observation, for a mean too.
  void compute_shared_error(const FeatureMatrix& features, const RowKeys& keys, Index row,
                            const PredictedRow& predicted, SharedError& error) const;

 private:
  struct ErrorModel {
    VarianceComponents components;
    FitError fit_error;

    void serialize(Archive& archive);
  };
  // A grouping factor's variance relative to the noise within groups, and each group's size.
  struct Intercepts {
    double variance_ratio = 0;
    Doubles observation_counts;

    void serialize(Archive& archive);
  };

  void fit_intercepts(const FitErrorData& data);
  void add_intercept_errors(const RowKeys& keys, Index row, bool is_mean, SharedError& error) const;

  std::vector<ErrorModel> models_;      // For new groups, and then any for seen groups.
  std::vector<Intercepts> intercepts_;  // For each grouping factor, unless the rows have times.
};

}  // namespace metatrees
#endif
