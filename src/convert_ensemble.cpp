#include "convert_ensemble.h"

namespace metatrees {
namespace {

template <class T>
Array<T> view_array(SEXP list, const char* name) {
  const Span<const T> values = view_vector<T>(list, name);
  return {values.data, values.size};
}

}  // namespace

RowKeys read_row_keys(SEXP table, const char* group_field) {
  RowKeys keys{read_matrix(get_field(table, "x")).rows, view_array<double>(table, group_field),
               view_array<double>(table, "series_ids"), view_array<double>(table, "time_steps")};
  for (const Array<double>& values : {keys.series_ids, keys.time_steps})
    check_integrity(values.empty() || values.size() == keys.row_count);
  return keys;
}

Dataset read_dataset(SEXP spec) {
  Dataset data;
  const MatrixView features = read_matrix(get_field(spec, "x"));
  data.row_count = features.rows;
  data.feature_count = features.cols;
  data.raw_features = view_array<double>(spec, "x");
  data.level_counts = view_array<int>(spec, "level_counts");
  data.allows_split = view_array<int>(spec, "allows_split");
  data.allows_slope = view_array<int>(spec, "allows_slope");
  data.observed.row_count = features.rows;
  data.observed.values = view_array<double>(spec, "y");
  data.observed.exposures = view_array<double>(spec, "exposures");
  data.observed.weights = view_array<double>(spec, "weights");
  data.observed.offsets = view_array<double>(spec, "offsets");
  data.response = data.observed;
  data.cluster_ids = view_array<int>(spec, "cluster_ids");
  data.times = view_array<int>(spec, "times");
  data.keys = read_row_keys(spec, "intercept_ids");
  return data;
}

EnsembleSettings read_ensemble_settings(SEXP spec) {
  EnsembleSettings settings;
  SEXP likelihood = get_field(spec, "likelihood");
  settings.response_type = read_field<std::string>(likelihood, "name");
  settings.response_settings = read_archive(get_field(likelihood, "settings"));
  settings.learners.min_tree_count = read_field<int>(spec, "min_tree_count");
  settings.learners.max_tree_count = read_field<int>(spec, "max_tree_count");
  settings.learners.tree_prior = read_tree_prior(get_field(spec, "tree_prior"));
  settings.learners.has_default_regressors = read_field<bool>(spec, "has_default_regressors");
  if (read_field<bool>(spec, "has_reduced_effort")) settings.learners.effort = Effort::kReduced;
  settings.is_trial = read_field<bool>(spec, "is_trial");
  settings.robust_learners_only = read_field<bool>(spec, "robust_learners_only");
  settings.reports_held_out_scores = read_field<bool>(spec, "reports_held_out_scores");
  settings.seed = read_seed(read_field<double>(spec, "seed"));
  return settings;
}

}  // namespace metatrees
