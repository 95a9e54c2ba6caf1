#include "mcmc/loo_predictor.h"

#include "common/special.h"

namespace metatrees {
namespace {

// Nodes and components of lower weight are skipped. Both limits were chosen empirically.
constexpr double kMinLooNodeWeight = 1e-9;
constexpr double kMinLooComponentWeight = 0.004;
// Relative lower limits on differences that are positive in exact arithmetic.
constexpr double kMinNoiseFraction = 1e-12;
constexpr double kMinDowndateFraction = 1e-9;
// Slightly below 1/2, so that rounding error cannot change the median of equal weights.
constexpr double kMedianWeightFraction = 0.499;

// The Student t quantile whose tail probability is that of `normal_quantile` (Wallace, 1959).
double approximate_student_quantile(double normal_quantile, double df) {
  return std::sqrt(df * std::expm1(square(normal_quantile * (8 * df + 3) / (8 * df + 1)) / df));
}

}  // namespace

LooPredictor::LooPredictor(const Metatree& fit, const ConjugateFamily& gaussian_family,
                           const PackedRows& records)
    : fit_(fit), gaussian_family_(gaussian_family.clone()), records_(records), structures_(fit) {}

// Appends the component of one node without `row`, with its weight unset. Returns the row's
// weighted log density under it. For leverage h and row weight w, the residual is divided by 1 - w
// h.
double LooPredictor::add_node_component(const double* model, int row) {
  const double* x = records_[row];
  const double y = x[fit_.leaf_design.size()];
  // A row of weight w > 1 represents w observations, of which one is left out.
  const double row_weight = std::min(records_.weight[row], 1.0);

  scratch_.clear();
  for (const bool is_mean : {false, true}) {
    gaussian_family_->add_component(model, x, {is_mean, /*class_index=*/0}, 1, scratch_);
  }
  const double df = scratch_[0][0];
  const double residual = y - scratch_[0][1];
  const double observation_squared_scale = scratch_[0][2];
  const double mean_squared_scale = scratch_[1][2];
  const double noise_variance = std::max(observation_squared_scale - mean_squared_scale,
                                         kMinNoiseFraction * observation_squared_scale);
  const double leverage = mean_squared_scale / noise_variance;
  const double sum_of_squares = noise_variance * df;

  const double leverage_complement = std::max(1 - row_weight * leverage, kMinDowndateFraction);
  const double loo_df = df - row_weight;
  const double loo_residual = residual / leverage_complement;
  const double loo_sum_of_squares =
      std::max(sum_of_squares - row_weight * square(residual) / leverage_complement,
               kMinDowndateFraction * sum_of_squares);
  const double loo_squared_scale =
      loo_sum_of_squares / loo_df * (1 + leverage / leverage_complement);
  components_.push_back({/*weight=*/0, loo_df, y - loo_residual, std::sqrt(loo_squared_scale)});
  return row_weight * (log_student_density(square(loo_residual) / loo_squared_scale, loo_df, 1) -
                       std::log(loo_squared_scale) / 2);
}

// A node's leave-one-out weight is proportional to its posterior weight divided by the
// leave-one-out density of the row.
void LooPredictor::add_structure(const Metatree::TreeSet& tree_set, int root, int row) {
  const Index first_component = length(components_);
  Doubles weights;  // On the log scale until softmax().
  const auto goes_left = [&](int feature, double threshold) {
    return fit_.goes_left(tree_set, feature, threshold, fit_.training_features.x(row, feature));
  };
  tree_set.tree.traverse_path(root, 1, goes_left, [&](int node, double weight) {
    if (!(weight > kMinLooNodeWeight)) return;
    const double* model = tree_set.get_model(tree_set.tree.nodes[node].model);
    const double log_density = add_node_component(model, row);
    weights.push_back(std::log(weight) - log_density);
  });
  softmax(weights);
  for (Index c = 0; c < length(weights); ++c) components_[first_component + c].weight = weights[c];
}

const std::vector<LooComponent>& LooPredictor::predict_row(int row, Index structure_count) {
  components_.clear();
  const auto sample_size = static_cast<double>(structure_count);
  const double offset = Random(0, row).uniform();
  for (Index s = 0; s < structure_count; ++s) {
    const double position = (static_cast<double>(s) + offset) / sample_size;
    const int index = Random::find_category(structures_.cumulative_weights, position);
    const auto [set_index, root] = structures_.entries[index];
    add_structure(fit_.tree_sets[set_index], root, row);
  }
  for (LooComponent& component : components_) component.weight /= sample_size;
  const auto is_negligible = [](const LooComponent& component) {
    return component.weight < kMinLooComponentWeight;
  };
  components_.erase(std::remove_if(components_.begin(), components_.end(), is_negligible),
                    components_.end());
  return components_;
}

double winsorise_response(double y, const std::vector<LooComponent>& components,
                          double normal_limit) {
  std::vector<std::pair<double, double>> weighted_values;
  double total_weight = 0;
  for (const LooComponent& component : components) {
    const double half_width =
        component.scale * approximate_student_quantile(normal_limit, component.df);
    const double value =
        std::clamp(y, component.location - half_width, component.location + half_width);
    weighted_values.emplace_back(value, component.weight);
    total_weight += component.weight;
  }
  std::sort(weighted_values.begin(), weighted_values.end());
  double cumulative_weight = 0;
  for (const auto& [value, weight] : weighted_values) {
    cumulative_weight += weight;
    if (cumulative_weight >= kMedianWeightFraction * total_weight) return value;
  }
  return y;
}

}  // namespace metatrees
