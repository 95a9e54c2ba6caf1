#include "regression/smooth_function.h"

#include "common/quantile.h"

namespace metatrees {
namespace {

// These bound the cost.
struct SmoothFunctionOptions {
  Index max_interacting_feature_count = 3;
  Index basis_function_count = 48;  // Divided among the columns.
  Index max_frequency = 20;
};
constexpr SmoothFunctionOptions kSmoothFunction;

class SmoothRegressionLoss : public RegressionLoss {
 public:
  SmoothRegressionLoss(const SmoothLoss& loss, double constant)
      : loss_(loss), constant_(constant) {}

  bool uses_time_slope() const override { return false; }
  Doubles compute_initial_intercepts() const override { return {constant_}; }

  RowDerivatives differentiate(Index row, LinearPredictors predictors,
                               const double* intercepts) const override {
    constexpr int kMain = RowDerivatives::kMain;
    constexpr int kIntercept = RowDerivatives::kFirstIntercept;
    const PointLoss point = loss_(row, predictors.main + intercepts[0]);
    RowDerivatives derivatives;
    derivatives.loss = point.loss;
    derivatives.intercept_count = 1;
    derivatives.gradient[kMain] = point.gradient;
    derivatives.gradient[kIntercept] = point.gradient;
    derivatives.hessian[kMain][kMain] = point.curvature;
    derivatives.hessian[kIntercept][kMain] = point.curvature;
    derivatives.hessian[kIntercept][kIntercept] = point.curvature;
    return derivatives;
  }

 private:
  const SmoothLoss& loss_;
  double constant_;
};

float compute_feature_median(const Dataset& data, Span<const int> rows, int feature) {
  Floats values;
  for (const int row : rows) values.push_back(data.get_scaled_row(row)[feature]);
  return select_quantile(std::move(values), 0.5);
}

}  // namespace

double SmoothColumn::evaluate(const float* scaled_row) const {
  if (second == kNone) return scaled_row[first];
  return static_cast<double>(scaled_row[first] - first_origin) *
         (scaled_row[second] - second_origin);
}

double SmoothFunction::predict(const float* scaled_row) const {
  if (model.intercepts.empty()) return 0;
  std::array<double, kMaxFeatureCount> values{};
  for (Index j = 0; j < columns.size(); ++j) values[j] = columns[j].evaluate(scaled_row);
  return model.intercepts[0] +
         model.predict({{values.data(), 1, columns.size()}, level_counts}, 0).main;
}

void SmoothFunction::serialize(Archive& archive) {
  archive.field("columns", columns);
  archive.check(columns.size() <= kMaxFeatureCount, "columns", "has the wrong length");
  archive.field("level_counts", level_counts, columns.size());
  archive.field("model", model);
}

SmoothFunctionFitter::SmoothFunctionFitter(const Dataset& data, Span<const int> rows,
                                           Span<const int> features, Runtime& runtime) {
  features = features.head(std::min(features.size, SmoothFunction::kMaxFeatureCount));
  const bool has_products = features.size <= kSmoothFunction.max_interacting_feature_count;
  std::vector<SmoothColumn> columns;
  std::vector<int> level_counts;
  for (Index j = 0; j < features.size; ++j) {
    const int feature = features[j];
    columns.push_back({feature, kNone, 0, 0});
    level_counts.push_back(data.is_categorical(feature) ? data.level_counts[feature] : 0);
    if (!has_products || data.is_categorical(feature)) continue;
    for (const int other : features.head(j)) {
      if (data.is_categorical(other)) continue;
      columns.push_back({feature, other, compute_feature_median(data, rows, feature),
                         compute_feature_median(data, rows, other)});
      level_counts.push_back(0);
    }
  }
  for (const SmoothColumn& column : columns) {
    for (const int row : rows) values_.push_back(column.evaluate(data.get_scaled_row(row)));
  }
  const Index column_count = length(columns);
  design_.columns = std::move(columns);
  design_.level_counts = std::move(level_counts);
  const Index max_frequency =
      std::min(kSmoothFunction.basis_function_count / std::max<Index>(column_count, 1),
               kSmoothFunction.max_frequency);
  fitter_ = std::make_unique<AdditiveModelFitter>(
      FeatureMatrix{{values_.data(), rows.size, column_count}, design_.level_counts},
      make_index_sequence(column_count), runtime, static_cast<int>(max_frequency));
}

SmoothFunction SmoothFunctionFitter::fit(const SmoothLoss& loss, double constant,
                                         Span<const int> excluded_indices,
                                         const Runtime& runtime) const {
  SmoothFunction function = design_;
  function.model = fitter_->fit(SmoothRegressionLoss(loss, constant), excluded_indices, runtime);
  return function;
}

}  // namespace metatrees
