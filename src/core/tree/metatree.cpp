#include "tree/metatree.h"

namespace metatrees {
namespace {

// A node with a smaller weight, far below double precision relative to 1, adds no component.
constexpr double kMinNodeWeight = 1e-18;

}  // namespace

StructureList::StructureList(const Metatree& fit) {
  double cumulative_weight = 0;
  for (int set_index = 0; set_index < length(fit.tree_sets); ++set_index) {
    const Metatree::TreeSet& tree_set = fit.tree_sets[set_index];
    for (Index s = 0; s < tree_set.roots.size; ++s) {
      entries.emplace_back(set_index, tree_set.roots[s]);
      cumulative_weight += tree_set.root_weights[s];
      cumulative_weights.push_back(cumulative_weight);
    }
  }
}

MetatreePredictor::MetatreePredictor(const Metatree& fit, MatrixView x, const double* exposure,
                                     PredictionTarget target,
                                     Span<const double> misspecification_variance_ratio)
    : ImputingPredictor(fit.training_features, fit.imputation, x, exposure),
      fit_(fit),
      family_(fit.family->clone()),
      target_(target),
      misspecification_variance_ratio_(misspecification_variance_ratio),
      response_model_(fit.response_model),
      design_row_(fit.leaf_design.size()) {
  Index max_model_count = 0;
  for (const Metatree::TreeSet& tree_set : fit.tree_sets) {
    max_model_count = std::max(max_model_count, tree_set.models.cols);
  }
  model_weights_.resize(max_model_count);
}

void MetatreePredictor::predict_mixture(Index row, Mixture& out) {
  if (response_model_.is_identity()) {
    ImputingPredictor::predict_mixture(row, out);
    if (fit_.merges_leaves) leaf_merger_.merge(out);
    return;
  }
  // Both targets need the distribution of an observation.
  const bool is_mean = target_.is_mean;
  target_.is_mean = false;
  leaf_mixture_.clear();
  ImputingPredictor::predict_mixture(row, leaf_mixture_);
  target_.is_mean = is_mean;
  if (!is_mean) {
    response_model_.predict_observation(leaf_mixture_, out);
    return;
  }
  observation_mixture_.clear();
  response_model_.predict_observation(leaf_mixture_, observation_mixture_);
  ImputingPredictor::predict_mixture(row, out);
  response_model_.recentre_mean(observation_mixture_, out);
}

void MetatreePredictor::fill_design_row(const double* point, double exposure) {
  const auto get_feature = [&](int feature) { return point[feature]; };
  fit_.leaf_design.fill_row(get_feature, exposure, design_row_.data(), 1);
}

// Nodes of one tree set with the same training rows share a model, and so add a single component.
void MetatreePredictor::add_components(const double* point, double exposure,
                                       int /*imputation_index*/, int imputation_count,
                                       Mixture& out) {
  fill_design_row(point, exposure);
  for (const Metatree::TreeSet& tree_set : fit_.tree_sets) {
    const auto goes_left = [&](int feature, double threshold) {
      return fit_.goes_left(tree_set, feature, threshold, point[feature]);
    };
    const auto accumulate_weight = [&](int node, double weight) {
      if (!(weight > kMinNodeWeight)) return;
      const int model_index = tree_set.tree.nodes[node].model;
      if (model_weights_[model_index] == 0) active_models_.push_back(model_index);
      model_weights_[model_index] += weight;
    };
    for (Index s = 0; s < tree_set.roots.size; ++s) {
      tree_set.tree.traverse_path(tree_set.roots[s], tree_set.root_weights[s], goes_left,
                                  accumulate_weight);
    }
    for (const int model_index : active_models_) {
      const double* model = tree_set.get_model(model_index);
      const double weight = model_weights_[model_index] / imputation_count;
      family_->add_component(model, design_row_.data(), target_, weight, out);
      if (target_.is_mean && misspecification_variance_ratio_.size > 0) {
        add_misspecification_variance(model, out);
      }
      model_weights_[model_index] = 0;
    }
    active_models_.clear();
  }
}

// Increases the variance of the last component of `out`, and preserves its mean. The increase is
// the misspecification variance ratio times the leaf's noise variance for a continuous response, p
// (1 - p) for a probability p, and the squared mean for a count.
void MetatreePredictor::add_misspecification_variance(const double* model, Mixture& out) {
  const Span<const double> ratios = misspecification_variance_ratio_;
  double* parameters = out[out.size() - 1];
  if (out.family == ComponentFamily::kStudent) {
    leaf_observation_.clear();
    family_->add_component(model, design_row_.data(), PredictionTarget(), 1, leaf_observation_);
    const Index dimension = out.get_dimension();
    double* mean_scale = parameters + 1 + dimension;
    const double* observation_scale = leaf_observation_[0] + 1 + dimension;
    const double max_inflated_scale = (mean_scale[0] + observation_scale[0]) / 2;
    for (Index i = 0; i < dimension * dimension; ++i) {
      const double ratio = std::sqrt(ratios[i / dimension] * ratios[i % dimension]);
      mean_scale[i] += ratio * (observation_scale[i] - mean_scale[i]);
    }
    // Leaves are fitted to winsorised responses, but the uncertainty of a mean depends on the full
    // noise variance. The cap keeps that uncertainty below the variance of one observation.
    const double inflated_scale = mean_scale[0] * response_model_.noise.variance();
    mean_scale[0] = std::max(mean_scale[0], std::min(inflated_scale, max_inflated_scale));
    return;
  }
  // Multiplying both parameters of a gamma or beta distribution by one factor preserves its mean.
  double factor = 1;
  if (out.family == ComponentFamily::kGamma) {
    factor = 1 / (1 + ratios[0] * parameters[0]);
  } else {
    const double concentration = parameters[0] + parameters[1];
    factor = ((concentration + 1) / (1 + ratios[0] * concentration) - 1) / concentration;
  }
  parameters[0] *= factor;
  parameters[1] *= factor;
}

}  // namespace metatrees
