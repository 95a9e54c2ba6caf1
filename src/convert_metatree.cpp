#include "convert_metatree.h"

namespace metatrees {
namespace {

// The winsorised responses and the effective weights replace the original ones if they are present.
Observations read_leaf_observations(SEXP rows) {
  Observations observations = read_observations(rows);
  SEXP clipped_y = get_field(rows, "clipped_y");
  if (Rf_isNull(clipped_y) == 0) observations.y = read_matrix(clipped_y);
  SEXP effective_weights = get_field(rows, "effective_weights");
  if (Rf_isNull(effective_weights) == 0) {
    observations.weight = view_vector<double>(effective_weights).data;
  }
  return observations;
}

Metatree::TreeSet view_tree_set(SEXP list, const ConjugateFamily& family) {
  const Index model_stride = kModelHeaderSize + family.get_model_size();
  const Span<const double> models = view_vector<double>(list, "node_models");
  Metatree::TreeSet tree_set;
  tree_set.tree.nodes = view_vector<NodeIndices>(list, "node_indices");
  tree_set.tree.split_parameters = view_vector<SplitParameters<double>>(list, "split_parameters");
  tree_set.level_masks = view_vector<uint32_t>(list, "level_masks").data;
  tree_set.roots = view_vector<int>(list, "roots");
  tree_set.root_weights = view_vector<double>(list, "weight");
  tree_set.models = {models.data, model_stride, models.size / model_stride};
  return tree_set;
}

}  // namespace

MetatreeTrainingInputs::MetatreeTrainingInputs(SEXP model)
    : prior(read_tree_prior(get_field(model, "prior"))) {
  data.features = read_predictors(model);
  Observations observations = read_leaf_observations(get_field(model, "rows"));
  const LeafDesign design = read_leaf_inputs(model);
  regressor_count = design.size();
  outcome_count = observations.y.cols;

  const Index row_count = data.get_row_count();
  Doubles design_matrix(row_count * regressor_count);
  for (Index row = 0; row < row_count && regressor_count > 0; ++row) {
    const auto get_feature = [&](int feature) { return data.features.x(row, feature); };
    const double exposure = observations.x.cols > 0 ? observations.x(row, 0) : 1;
    design.fill_row(get_feature, exposure, &design_matrix[row], row_count);
  }
  observations.x = {design_matrix.data(), row_count, regressor_count};
  data.records.assign(observations, 0, row_count);

  SEXP family_spec = get_field(model, "family");
  if (Rf_isNull(family_spec) != 0) return;
  family = read_family(family_spec);
  family->prepare_small_samples(data.records);
}

LeafDesign read_leaf_inputs(SEXP model) {
  SEXP inputs = get_field(model, "leaf_inputs");
  LeafDesign design;
  design.has_leading_column = read_field<bool>(inputs, "has_leading_column");
  design.columns = view_vector<int>(inputs, "columns");
  design.centre = view_vector<double>(inputs, "centre");
  design.scale = view_vector<double>(inputs, "scale");
  design.lower = view_vector<double>(inputs, "lower");
  design.upper = view_vector<double>(inputs, "upper");
  return design;
}

ContinuousResponseModel read_continuous_response_model(SEXP model) {
  ContinuousResponseModel response;
  SEXP support = get_field(get_field(model, "response"), "support");
  if (Rf_isNull(support) == 0) {
    response.lower = read_field<double>(support, "lower");
    response.upper = read_field<double>(support, "upper");
    response.limits = {read_field<double>(support, "lower_limit"),
                       read_field<double>(support, "upper_limit")};
    response.support_points = copy_vector<double>(support, "support_points");
    response.is_lattice = read_field<double>(support, "spacing") > 0;
    response.unseen_value_probability = read_field<double>(support, "unseen_value_probability");
  }
  const Span<const double> tilt = view_vector<double>(model, "tilt");
  if (tilt.size > 0) response.tilt = tilt[0];
  SEXP noise = get_field(model, "noise");
  if (Rf_isNull(noise) == 0) {
    response.noise.weight = copy_vector<double>(noise, "weight");
    response.noise.shift = copy_vector<double>(noise, "shift");
    response.noise.scale = copy_vector<double>(noise, "scale");
  }
  return response;
}

Metatree read_metatree(SEXP model) {
  verify_checksum(model);
  return read_unverified_metatree(model);
}

Metatree read_unverified_metatree(SEXP model) {
  Metatree fit;
  fit.training_features = read_predictors(model);
  fit.leaf_design = read_leaf_inputs(model);
  fit.family = read_family(get_field(model, "family"));
  fit.imputation = read_imputation(model);
  fit.outcome_bounds = read_outcome_bounds(get_field(model, "response"));
  fit.response_model = read_continuous_response_model(model);
  fit.merges_leaves = Rf_asLogical(get_field(model, "merges_leaves")) == TRUE;
  for (SEXP tree_set : List(get_field(model, "tree_sets"))) {
    fit.tree_sets.push_back(view_tree_set(tree_set, *fit.family));
  }
  return fit;
}

TreeStructures read_structures(SEXP tree_set) {
  TreeStructures structures;
  structures.nodes = copy_vector<NodeIndices>(tree_set, "node_indices");
  structures.split_parameters = copy_vector<SplitParameters<double>>(tree_set, "split_parameters");
  structures.level_masks = copy_vector<uint32_t>(tree_set, "level_masks");
  structures.roots = copy_vector<int>(tree_set, "roots");
  return structures;
}

std::vector<TreeStructures> read_structures_list(SEXP tree_sets) {
  std::vector<TreeStructures> structures;
  for (Index i = 0; i < Rf_xlength(tree_sets); ++i) {
    structures.push_back(read_structures(VECTOR_ELT(tree_sets, i)));
  }
  return structures;
}

List write_structures(const TreeStructures& structures) {
  return List::create(_["node_indices"] = to_r(structures.nodes),
                      _["split_parameters"] = to_r(structures.split_parameters),
                      _["level_masks"] = to_r(structures.level_masks),
                      _["roots"] = to_r(structures.roots));
}

List write_tree_set(const TreeStructures& structures, const TreePosterior& posterior) {
  List tree_set = write_structures(structures);
  tree_set.push_back(to_r(posterior.log_q), "log_evidence");
  tree_set.push_back(to_r(posterior.models), "node_models");
  return tree_set;
}

}  // namespace metatrees
