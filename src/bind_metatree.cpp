// Bindings for the posterior of a meta-tree, simulation from it, and its summaries. `model` is as
// in convert_metatree.h. Row, class, feature and node indices are 1-based.
#include <numeric>

#include "convert_metatree.h"
#include "dependence/posterior_sampler.h"
#include "mcmc/map_tree.h"
#include "mcmc/split_probabilities.h"
#include "tree/feature_usage.h"
#include "tree/tree_extractor.h"

using namespace metatrees;

// Refits the nodes of the tree sets of `model` to its rows. With `tolerance` = 1, the results have
// no node models.
// [[Rcpp::export(rng = false)]]
SEXP compute_tree_posterior_cpp(SEXP model, double tolerance, SEXP runtime_options) {
  const MetatreeTrainingInputs training(model);
  std::vector<TreeStructures> tree_sets;
  std::vector<Doubles> log_base_weights;
  for (SEXP tree_set : List(get_field(model, "tree_sets"))) {
    tree_sets.push_back(read_structures(tree_set));
    log_base_weights.push_back(copy_vector<double>(tree_set, "log_base_weight"));
  }
  const Index set_count = length(tree_sets);
  std::vector<TreePosterior> posteriors(set_count);
  Runtime runtime = read_runtime(runtime_options);
  parallel_for_blocks(runtime, set_count, 1, [&](Index i, Index, int) {
    posteriors[i] =
        compute_tree_posterior(tree_sets[i], training.data, *training.family,
                               training.prior.split_prob, log_base_weights[i], tolerance, runtime);
  });
  List results(set_count);
  for (Index i = 0; i < set_count; ++i) results[i] = write_tree_set(tree_sets[i], posteriors[i]);
  return results;
}

// Returns a matrix with a row per training row, and a column per structure of each tree set. See
// compute_loo_log_densities().
// [[Rcpp::export(rng = false)]]
SEXP compute_leave_one_out_cpp(SEXP model, const std::vector<double>& weight_changes,
                               SEXP runtime_options) {
  verify_checksum(model);
  const MetatreeTrainingInputs training(model);
  const std::vector<TreeStructures> tree_sets = read_structures_list(get_field(model, "tree_sets"));
  std::vector<Index> column_offsets{0};
  for (const TreeStructures& tree_set : tree_sets) {
    column_offsets.push_back(column_offsets.back() + length(tree_set.roots));
  }
  const Index row_count = training.data.get_row_count();
  check_integrity(length(weight_changes) == row_count);
  Rcpp::NumericMatrix log_densities = allocate_matrix(row_count, column_offsets.back());
  std::fill(log_densities.begin(), log_densities.end(), 0.0);
  double* out = log_densities.begin();
  Runtime runtime = read_runtime(runtime_options);
  parallel_for_blocks(runtime, length(tree_sets), 1, [&](Index i, Index, int) {
    compute_loo_log_densities(tree_sets[i], training.data, *training.family,
                              training.prior.split_prob, weight_changes, runtime,
                              out + column_offsets[i] * row_count);
  });
  return log_densities;
}

// Simulates a data set at the training rows from each of the first `dataset_count` structures.
// Returns the responses `y` and their expected values `mean`, as rows by data sets by outcomes.
// [[Rcpp::export(rng = false)]]
SEXP simulate_structures_cpp(SEXP model, SEXP exposure, int dataset_count, double seed,
                             SEXP runtime_options) {
  const Metatree fit = read_metatree(model);
  const Index row_count = fit.training_features.x.rows;
  const Index outcome_count = fit.family->get_outcome_count();
  Rcpp::NumericMatrix y = allocate_matrix(row_count, dataset_count * outcome_count);
  Rcpp::NumericMatrix mean = allocate_matrix(row_count, dataset_count * outcome_count);
  double* y_out = y.begin();
  double* mean_out = mean.begin();
  MetatreeSampler sampler(fit, fit.training_features.x, view_vector<double>(exposure).data,
                          /*uses_structures_in_order=*/true);
  std::vector<SampledRow> rows;
  for (Index row = 0; row < row_count; ++row) rows.push_back({row, row, dataset_count});
  Runtime runtime = read_runtime(runtime_options);
  const auto store_draw = [&](Index row, Index dataset, LeafDraw& leaf, Random& random) {
    leaf.draw_response(/*class_index=*/1, random);
    for (Index outcome = 0; outcome < outcome_count; ++outcome) {
      const Index index = row + (dataset + outcome * dataset_count) * row_count;
      y_out[index] = leaf.response[outcome];
      mean_out[index] = leaf.mean[outcome];
    }
  };
  sampler.for_each_draw(rows, read_seed(seed), runtime, store_draw);
  return List::create(_["y"] = y, _["mean"] = mean);
}

// `counts` has the number of draws of each structure of each tree set. Returns tree sets, for
// prediction only, of those draws. Unless `pruning_seed` is NULL, each draw is one pruned tree.
// [[Rcpp::export(rng = false)]]
SEXP extract_tree_sets_cpp(SEXP model, const std::vector<int>& counts, SEXP pruning_seed) {
  const Metatree fit = read_metatree(model);
  const bool is_pruned = Rf_isNull(pruning_seed) == 0;
  Random random(is_pruned ? read_seed(Rf_asReal(pruning_seed)) : 0, 0);
  const double draw_weight = 1 / std::accumulate(counts.begin(), counts.end(), 0.0);
  List results;
  size_t structure_index = 0;
  for (const Metatree::TreeSet& tree_set : fit.tree_sets) {
    TreeExtractor extractor(tree_set, fit.training_features);
    Doubles extracted_weights;
    for (const int root : tree_set.roots) {
      const int count = counts.at(structure_index);
      ++structure_index;
      if (is_pruned) {
        for (int i = 0; i < count; ++i) extractor.draw_pruned_tree(root, random);
        extracted_weights.insert(extracted_weights.end(), count, draw_weight);
      } else if (count > 0) {
        extractor.copy_structure(root);
        extracted_weights.push_back(count * draw_weight);
      }
    }
    if (extracted_weights.empty()) continue;
    TreePosterior posterior;
    posterior.models = extractor.get_models();
    List result = write_tree_set(extractor.get_structures(), posterior);
    result.push_back(to_r(extracted_weights), "weight");
    results.push_back(result);
  }
  return results;
}

// `is_sampled` is true if the structures are MCMC draws, and false if they are a fixed set.
// [[Rcpp::export(rng = false)]]
SEXP find_map_tree_cpp(SEXP model, bool is_sampled, SEXP runtime_options) {
  const Metatree fit = read_metatree(model);
  Runtime runtime = read_runtime(runtime_options);
  std::unique_ptr<SplitPrior> prior;
  if (is_sampled) {
    prior = std::make_unique<SplitPrior>(fit.training_features,
                                         read_tree_prior(get_field(model, "prior")), runtime);
  }
  MapTree result;
  runtime.parallel_for(1, [&](Index, int) { result = find_map_tree(fit, prior.get(), runtime); });
  return List::create(_["tree"] = write_structures(result.tree),
                      _["probability"] = result.probability, _["exact"] = result.is_exact,
                      _["typical"] = result.is_root_constrained);
}

// Returns the SplitProbabilities of each node of the pruned `tree`.
// [[Rcpp::export(rng = false)]]
SEXP compute_split_probabilities_cpp(SEXP model, SEXP tree, SEXP runtime_options) {
  const Metatree fit = read_metatree(model);
  const TreeStructures reference_tree = read_structures(tree);
  Runtime runtime = read_runtime(runtime_options);
  std::vector<SplitProbabilities> summaries;
  runtime.parallel_for(1, [&](Index, int) {
    summaries = compute_split_probabilities(fit, reference_tree, runtime);
  });
  List results(length(summaries));
  for (Index i = 0; i < length(summaries); ++i) {
    const SplitProbabilities& summary = summaries[i];
    results[i] = List::create(_["by_feature"] = to_r(summary.by_feature),
                              _["by_tree_set"] = to_r(summary.by_tree_set),
                              _["lower"] = summary.lower, _["upper"] = summary.upper);
  }
  return results;
}

// Fits one leaf to each entry of `row_sets`. Returns their posterior hyperparameters, and their
// predictive distributions at `design_rows`, a matrix with a column per leaf.
// [[Rcpp::export(rng = false)]]
SEXP compute_leaf_posteriors_cpp(SEXP model, SEXP row_sets, SEXP design_rows) {
  const MetatreeTrainingInputs training(model);
  ConjugateFamily& family = *training.family;
  ContinuousResponseModel response_model = read_continuous_response_model(model);
  const MatrixView design = read_matrix(design_rows);
  const Index leaf_count = Rf_xlength(row_sets);
  std::vector<Mixture> mixtures(leaf_count);
  List posteriors(leaf_count);
  Doubles leaf_model(family.get_model_size());
  for (Index i = 0; i < leaf_count; ++i) {
    auto rows = Rcpp::as<std::vector<int>>(VECTOR_ELT(row_sets, i));
    for (int& row : rows) --row;
    Doubles statistics(family.get_statistics_size());
    family.add_rows(training.data.records, rows, statistics.data());
    posteriors[i] = to_r(family.compute_hyperparameters(statistics.data()));
    family.compute_posterior(statistics.data(), leaf_model.data());
    Mixture leaf_mixture;
    family.add_component(leaf_model.data(), design.column(i), PredictionTarget(), 1, leaf_mixture);
    if (response_model.is_identity()) {
      mixtures[i] = std::move(leaf_mixture);
    } else {
      response_model.predict_observation(leaf_mixture, mixtures[i]);
    }
  }
  return List::create(_["posteriors"] = posteriors, _["mixtures"] = write_mixtures(mixtures));
}

// Returns `nodes` of `tree_set`, or all its nodes if `nodes` is NULL, as a list of columns. An
// absent feature or child is 0.
// [[Rcpp::export(rng = false)]]
SEXP read_nodes_cpp(SEXP tree_set, SEXP nodes) {
  const auto indices = view_vector<NodeIndices>(tree_set, "node_indices");
  const auto parameters = view_vector<SplitParameters<double>>(tree_set, "split_parameters");
  const bool reads_all_nodes = Rf_isNull(nodes) != 0;
  const Span<const int> node_numbers = view_vector<int>(nodes);
  const Index node_count = reads_all_nodes ? indices.size : node_numbers.size;
  std::vector<int> features;
  std::vector<int> left_children;
  std::vector<int> right_children;
  Doubles thresholds;
  Doubles split_probs;
  for (Index i = 0; i < node_count; ++i) {
    const Index node = reads_all_nodes ? i : node_numbers[i] - 1;
    check_integrity(node >= 0 && node < indices.size);
    features.push_back(indices[node].feature + 1);
    left_children.push_back(indices[node].left + 1);
    right_children.push_back(indices[node].right + 1);
    thresholds.push_back(parameters[node].threshold);
    split_probs.push_back(parameters[node].split_prob);
  }
  return List::create(_["feature"] = to_r(features), _["left"] = to_r(left_children),
                      _["right"] = to_r(right_children), _["threshold"] = to_r(thresholds),
                      _["split_prob"] = to_r(split_probs));
}

// The inverse of read_nodes_cpp() for all nodes, with the split probabilities set to 0.
// [[Rcpp::export(rng = false)]]
SEXP write_nodes_cpp(SEXP node_table) {
  const Span<const int> features = view_vector<int>(node_table, "feature");
  const Span<const int> left_children = view_vector<int>(node_table, "left");
  const Span<const int> right_children = view_vector<int>(node_table, "right");
  const Span<const double> thresholds = view_vector<double>(node_table, "threshold");
  TreeStructures structures;
  for (Index i = 0; i < features.size; ++i) {
    structures.add_node(features[i] - 1, thresholds[i], left_children[i] - 1,
                        right_children[i] - 1);
  }
  return write_structures(structures);
}

// [[Rcpp::export(rng = false)]]
SEXP compute_metatree_usage_cpp(SEXP model, SEXP runtime_options) {
  const Metatree fit = read_metatree(model);
  Runtime runtime = read_runtime(runtime_options);
  FeatureUsage usage;
  runtime.parallel_for(1, [&](Index, int) { usage = compute_feature_usage(fit, runtime); });
  return List::create(_["probability"] = to_r(usage.inclusion_probability),
                      _["evidence"] = to_r(usage.log_evidence_gain));
}
