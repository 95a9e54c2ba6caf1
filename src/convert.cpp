#include "convert.h"

namespace metatrees {

void check_integrity(bool condition) {
  if (condition) return;
  throw Rcpp::exception(
      "This object has been edited or damaged since metatrees made it. Load an intact copy, or "
      "make it again.",
      /*include_call=*/false);
}

SEXP get_field(SEXP list, const char* name) {
  check_integrity(TYPEOF(list) == VECSXP);
  SEXP names = Rf_getAttrib(list, R_NamesSymbol);
  for (Index i = 0; i < Rf_xlength(names); ++i) {
    if (std::strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return VECTOR_ELT(list, i);
  }
  return R_NilValue;
}

Rcpp::RObject allocate_vector(SEXPTYPE type, Index size) {
  return Rcpp::unwindProtect([&] { return Rf_allocVector(type, size); });
}

Rcpp::NumericMatrix allocate_matrix(Index row_count, Index column_count) {
  Rcpp::RObject values = allocate_vector(REALSXP, row_count * column_count);
  values.attr("dim") = Rcpp::Dimension(row_count, column_count);
  return {values};
}

MatrixView read_matrix(SEXP matrix) {
  check_integrity(Rf_isMatrix(matrix) != 0);
  return {view_vector<double>(matrix).data, Rf_nrows(matrix), Rf_ncols(matrix)};
}

Runtime read_runtime(SEXP runtime_options) {
  const Rcpp::Function report_progress(get_field(runtime_options, "report"));
  const auto progress_callback = [report_progress](double completed_fraction) {
    Rcpp::checkUserInterrupt();
    report_progress(completed_fraction);
  };
  return {read_field<int>(runtime_options, "threads"), progress_callback};
}

uint64_t read_seed(double seed) {
  return derive_key(0, static_cast<uint64_t>(static_cast<int64_t>(seed)));
}

Transform::Kind read_transform(const std::string& name) {
  return look_up_name<Transform::Kind>(name, {{"none", Transform::kNone},
                                              {"log", Transform::kLog},
                                              {"log10", Transform::kLog10},
                                              {"log1p", Transform::kLog1p},
                                              {"sqrt", Transform::kSqrt}});
}

Observations read_observations(SEXP observations) {
  const MatrixView inputs = read_matrix(get_field(observations, "inputs"));
  const MatrixView y = read_matrix(get_field(observations, "y"));
  return {inputs, y, view_vector<double>(observations, "weights").data};
}

FeatureMatrix read_predictors(SEXP model) {
  return {read_matrix(get_field(model, "x")), view_vector<int>(model, "level_counts")};
}

ImputationSettings read_imputation(SEXP model) {
  SEXP imputation = get_field(model, "imputation");
  SEXP features = get_field(get_field(model, "recipe"), "features");
  return {read_field<int>(imputation, "donor_count"), read_field<double>(imputation, "bandwidth"),
          view_vector<int>(features, "missing_code"),
          view_vector<int>(features, "indicator_source")};
}

OutcomeBounds read_outcome_bounds(SEXP list) {
  const Span<const double> values = view_vector<double>(list, "outcome_bounds");
  OutcomeBounds bounds;
  for (Index i = 0; i + 1 < values.size; i += 2) bounds.push_back({values[i], values[i + 1]});
  return bounds;
}

TreePrior read_tree_prior(SEXP prior) {
  const auto rule_name = read_field<std::string>(prior, "threshold");
  ThresholdRule rule = ThresholdRule::kMidpoint;
  if (rule_name == "kmeans") rule = ThresholdRule::kKmeans;
  if (rule_name == "sampled") rule = ThresholdRule::kSampled;
  const int max_depth = read_field<int>(prior, "max_depth");
  const auto split_probability = read_field<double>(prior, "split_prob");
  return {max_depth, split_probability, rule, copy_vector<double>(prior, "feature_weights")};
}

MatrixView read_new_rows(SEXP x, const FeatureMatrix& training_features, Span<const int> rows) {
  const MatrixView features = read_matrix(x);
  check_integrity(features.cols == training_features.x.cols);
  for (const int row : rows) check_integrity(row >= 1 && row <= features.rows);
  for (int j = 0; j < features.cols; ++j) {
    if (!training_features.uses_level_mask(j)) continue;
    for (const int row : rows) {
      const double level = features(row - 1, j);
      check_integrity(std::isnan(level) ||
                      (level >= 1 && level <= training_features.level_counts[j]));
    }
  }
  return features;
}

}  // namespace metatrees
