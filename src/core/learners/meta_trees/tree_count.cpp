#include "learners/meta_trees/tree_count.h"

#include "data/subsample.h"
#include "learners/mean_loss.h"

namespace metatrees {
namespace {

std::vector<int> sample_trial_rows(const LearnerInputs& inputs, Index max_score_count) {
  constexpr Index kMinRowCount = 200;
  std::vector<int> rows;
  for (int row = 0; row < inputs.data.row_count; ++row) {
    if (inputs.in_stacking_sample[row] != 0) rows.push_back(row);
  }
  Random random(inputs.seed, -1);
  return sample_rows(rows, std::max(max_score_count / inputs.null_scores.size, kMinRowCount),
                     random);
}

const Floats& find_best_scores(const LearnerInputs& inputs, Span<const int> rows) {
  Doubles losses;
  for (const Floats& scores : inputs.base_scores)
    losses.push_back(compute_mean_loss(inputs, rows, scores));
  return inputs.base_scores[std::min_element(losses.begin(), losses.end()) - losses.begin()];
}

}  // namespace

Index select_tree_count(const LearnerInputs& inputs, const Floats& single_scores,
                        const Floats& pair_scores, const MetaTreeHyperparameters& hyperparameters) {
  constexpr int kWeightCount = 8;
  const std::vector<int> rows = sample_trial_rows(inputs, hyperparameters.max_trial_score_count);
  const Floats& other_scores = find_best_scores(inputs, rows);
  const auto max_count = static_cast<double>(inputs.settings.max_tree_count);
  double best_loss = kInfinity;
  double best_excess = 0;
  for (int k = 1; k <= kWeightCount; ++k) {
    const float weight = static_cast<float>(k) / kWeightCount;
    // A `side` of 1 is the first tree, 0 the pair, and -1 the second tree.
    const auto compute_blend_loss = [&](float side) {
      return compute_mean_loss(inputs, rows, [&](Index index) {
        const float score = pair_scores[index] + side * (single_scores[index] - pair_scores[index]);
        return other_scores[index] + weight * (score - other_scores[index]);
      });
    };
    const double pair_loss = compute_blend_loss(0);
    const double excess = compute_blend_loss(1) + compute_blend_loss(-1) - 2 * pair_loss;  // c(w)
    const double loss = pair_loss - excess / 2 + excess / max_count;
    if (!(loss < best_loss)) continue;
    best_loss = loss;
    best_excess = excess;
  }
  const double reference_loss = get_reference_loss(inputs.likelihood, best_loss);
  if (!(reference_loss > 0)) return inputs.settings.max_tree_count;
  const double relative_size =
      static_cast<double>(inputs.data.row_count) / hyperparameters.gain_row_count;
  const double min_fraction = inputs.likelihood.get_link() == Link::kLogit
                                  ? hyperparameters.min_class_gain_per_tree
                                  : hyperparameters.min_gain_per_tree;
  const double min_gain = reference_loss * min_fraction * std::sqrt(std::max(relative_size, 1.0));
  const double count = std::sqrt(std::max(best_excess, 0.0) / min_gain);
  return std::clamp(round_up(static_cast<Index>(std::min(count, max_count)), inputs.folds.size),
                    inputs.settings.min_tree_count, inputs.settings.max_tree_count);
}

}  // namespace metatrees
