#include "convert_predictor.h"

#include "conjugate/conjugate_predictor.h"
#include "convert_archive.h"
#include "convert_ensemble.h"
#include "ensemble/ensemble_predictor.h"
#include "ensemble/grouped_predictor.h"

namespace metatrees {
namespace {

PredictionTarget read_prediction_target(SEXP view) {
  return {read_field<bool>(view, "mean"), read_field<int>(view, "category") - 1};
}

void check_view_matches_model(SEXP view, SEXP model) {
  check_integrity(read_field<std::string>(model, "id") == read_field<std::string>(view, "fit_id"));
}

void check_row_indices(Span<const int> rows, Index row_count) {
  for (const int row : rows) check_integrity(row >= 1 && row <= row_count);
}

PredictorFactory read_metatree_factory(SEXP model, SEXP view, Span<const int> rows) {
  check_view_matches_model(view, model);
  const auto metatree = std::make_shared<Metatree>(read_metatree(model));
  const MatrixView x = read_new_rows(get_field(view, "x"), metatree->training_features, rows);
  const double* exposure = view_vector<double>(view, "exposure").data;
  const PredictionTarget target = read_prediction_target(view);
  const auto variance_ratios = view_vector<double>(view, "misspecification_variance_ratio");
  check_integrity(variance_ratios.size == 0 ||
                  variance_ratios.size == metatree->family->get_outcome_count());
  return [=] {
    return std::make_unique<MetatreePredictor>(*metatree, x, exposure, target, variance_ratios);
  };
}

// `owner` is `model`, or its element "conditional".
PredictorFactory read_ensemble_factory(SEXP model, SEXP owner, SEXP view, const RowKeys& keys,
                                       Span<const int> rows, bool needs_only_means) {
  const auto ensemble =
      std::make_shared<EnsembleModel>(load_from_r<EnsembleModel>(get_field(owner, "ensemble")));
  const FeatureMatrix training_features = read_predictors(model);
  const ImputationSettings imputation = read_imputation(model);
  const MatrixView x = read_new_rows(get_field(view, "x"), training_features, rows);
  const double* exposure = view_vector<double>(view, "exposure").data;
  const PredictionTarget target = read_prediction_target(view);
  return [=] {
    return std::make_unique<EnsemblePredictor>(*ensemble, training_features, imputation, x,
                                               exposure, keys, target, needs_only_means);
  };
}

PredictorFactory read_metaforest_factory(SEXP model, SEXP view, Span<const int> rows,
                                         bool needs_only_means) {
  check_view_matches_model(view, model);
  verify_checksum(model);
  const RowKeys keys = read_row_keys(view, "intercept_ids");
  // To the population ensemble, all rows are one series.
  PredictorFactory make_population = read_ensemble_factory(
      model, model, view, {keys.row_count, {}, {}, keys.time_steps}, rows, needs_only_means);
  SEXP conditional = get_field(model, "conditional");
  if (Rf_isNull(conditional) != 0 || keys.group_ids.empty()) return make_population;
  const PredictorFactory make_conditional =
      read_ensemble_factory(model, conditional, view, keys, rows, needs_only_means);
  return [=] {
    return std::make_unique<GroupedPredictor>(make_population(), make_conditional(), keys);
  };
}

PredictorFactory read_stored_factory(SEXP view, Span<const int> rows) {
  const StoredMixtures mixtures(get_field(view, "mixtures"));
  check_row_indices(rows, mixtures.size());
  return [=] { return std::make_unique<StoredMixtures>(mixtures); };
}

PredictorFactory read_conjugate_factory(SEXP view, Span<const int> rows) {
  const std::shared_ptr<const ConjugateFamily> family = read_family(get_field(view, "family"));
  const MatrixView statistics = read_matrix(get_field(view, "statistics"));
  const MatrixView x = read_matrix(get_field(view, "x"));
  check_integrity(statistics.rows == family->get_statistics_size());
  check_row_indices(rows, std::max(statistics.cols, x.rows));
  const PredictionTarget target = read_prediction_target(view);
  const Span<const int> terms = view_vector<int>(view, "term");
  return
      [=] { return std::make_unique<ConjugatePredictor>(*family, statistics, x, target, terms); };
}

}  // namespace

PredictorFactory read_predictor_factory(SEXP source, Span<const int> rows, bool needs_only_means) {
  SEXP model = get_field(source, "model");
  SEXP view = get_field(source, "view");
  const auto kind = read_field<std::string>(view, "kind");
  if (kind == "metatree") return read_metatree_factory(model, view, rows);
  if (kind == "metaforest") return read_metaforest_factory(model, view, rows, needs_only_means);
  if (kind == "stored") return read_stored_factory(view, rows);
  return read_conjugate_factory(view, rows);
}

}  // namespace metatrees
