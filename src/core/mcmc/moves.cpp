#include "mcmc/moves.h"

#include <array>

namespace metatrees {
namespace {

// Keeps the advantage of terminal leaves finite when split_prob is 1.
constexpr double kMaxTemperedSplitProb = 0.99;

// The remaining constants were chosen empirically.
// A perturbation of a level mask attempts 1 + level_count / kLevelsPerFlip flips.
constexpr int kLevelsPerFlip = 4;
constexpr int kMaxFlipCount = 64;
// Threshold shifts stay below kMinShiftBound plus this fraction of the candidate thresholds.
constexpr double kMinShiftBound = 3;
constexpr double kMaxShiftFraction = 0.25;

// Greedy growth: the gain in log likelihood that a split needs, and that replaces the best
// candidate.
constexpr double kMinGreedyGain = 2;
constexpr double kMinGreedyImprovement = 1e-3;
// The number of candidate splits at a node.
constexpr Index kGreedyCandidatesPerFeature = 4;
constexpr Index kExtraGreedyCandidates = 8;
constexpr Index kMaxGreedyCandidates = 2000;
// The number of perturbations that refine the best candidate.
constexpr int kGreedyRefinementsPerLevel = 3;
constexpr int kMinGreedyRefinements = 24;
constexpr int kMaxGreedyRefinements = 1500;

}  // namespace

MetropolisKernel::MetropolisKernel(const SplitPrior& prior, const RowSetIndex& row_index,
                                   const SplitProposal& proposal, const MoveSettings& settings,
                                   TreePool& pool, Random& random)
    : prior_(prior),
      row_index_(row_index),
      proposal_(proposal),
      pool_(pool),
      random_(random),
      full_rate_split_count_(settings.full_rate_split_count) {
  const std::vector<int>& move_weights = settings.weights;
  for (Index move = 0; move < kMoveTypeCount; ++move) {
    move_table_.insert(move_table_.end(), move_weights[move], static_cast<MoveType>(move));
  }
  const double delete_weight = move_weights[static_cast<Index>(MoveType::kDelete)];
  const double insert_weight = move_weights[static_cast<Index>(MoveType::kInsert)];
  log_delete_insert_ratio_ = std::log(delete_weight / insert_weight);
  const double split_prob = std::min(prior.get_tree_prior().split_prob, kMaxTemperedSplitProb);
  log_terminal_advantage_ = -std::log1p(-split_prob);
}

// Selects a node uniformly, by its preorder position, and fills ancestors_. Returns the pointer
// that owns the node, so that the caller can replace it.
TreeNode*& MetropolisKernel::select_node(TreeNode*& root, bool includes_leaves) {
  const auto count_candidates = [&](const TreeNode* node) {
    return includes_leaves ? 2 * node->split_count + 1 : node->split_count;
  };
  ancestors_.clear();
  TreeNode** owner = &root;
  int position = random_.uniform_index(count_candidates(root));
  while (position > 0) {
    TreeNode* node = *owner;
    ancestors_.push_back(node);
    --position;
    // Branchless, because the direction is unpredictable.
    const int left_count = count_candidates(node->left);
    const int goes_right = static_cast<int>(position >= left_count);
    position -= goes_right * left_count;
    owner = std::array{&node->left, &node->right}[goes_right];
  }
  return *owner;
}

// A move and its reverse reroute the same number of splits, so skipping preserves detailed balance.
bool MetropolisKernel::is_attempted(MoveType move, const TreeNode& node, const TreeNode* sibling) {
  if (move == MoveType::kPerturb) return true;
  const double split_count = move == MoveType::kDelete ? sibling->split_count : node.split_count;
  return split_count <= full_rate_split_count_ ||
         random_.uniform() * split_count < full_rate_split_count_;
}

// `log_proposal_ratio` is the log of the reverse over the forward proposal probability.
bool MetropolisKernel::accept_or_reject(TreeNode*& current, TreeNode* proposed_template,
                                        double log_proposal_ratio, double inverse_temperature) {
  TreeNode* proposed =
      proposed_template == nullptr ? nullptr : pool_.build_subtree(proposed_template, current);
  pool_.clear_templates();
  if (proposed == nullptr) return false;
  const double log_posterior_ratio =
      proposed->log_likelihood - current->log_likelihood + proposed->log_prior - current->log_prior;
  const double log_target_ratio =
      log_posterior_ratio +
      (inverse_temperature - 1) * (get_tempered_term(*proposed) - get_tempered_term(*current));
  if (!random_.accept_metropolis(log_proposal_ratio + log_target_ratio)) {
    pool_.release_node(proposed);
    return false;
  }
  TreeNode* replaced = current;
  current = proposed;
  for (auto ancestor = ancestors_.rbegin(); ancestor != ancestors_.rend(); ++ancestor) {
    (*ancestor)->update_subtree_totals();
  }
  pool_.release_node(replaced);
  return true;
}

bool MetropolisKernel::run_step(TreeNode*& root, double inverse_temperature) {
  const MoveType move = move_table_[random_.uniform_index(length(move_table_))];
  const Index split_count = root->split_count;
  if (move != MoveType::kInsert && split_count == 0) return false;
  TreeNode*& selected = select_node(root, /*includes_leaves=*/move == MoveType::kInsert);
  const TreeNode& node = *selected;
  const bool is_child_left = random_.fair_bernoulli();
  TreeNode* child = is_child_left ? node.left : node.right;
  TreeNode* sibling = is_child_left ? node.right : node.left;
  if (!is_attempted(move, node, sibling)) return false;
  TreeNode* proposed = nullptr;
  double log_proposal_ratio = 0;
  switch (move) {
    case MoveType::kInsert:
      if (node.is_terminal) return false;
      proposal_.draw_rule(node, pool_, random_, rule_);
      log_proposal_ratio = log_delete_insert_ratio_ + compute_log_count(2 * split_count + 1) -
                           compute_log_count(split_count + 1) - compute_log_proposal(rule_, node);
      proposed = make_oriented_template(rule_, pool_.get_leaf_template(), selected, is_child_left);
      break;
    case MoveType::kDelete:
      if (!child->is_leaf()) return false;
      log_proposal_ratio = compute_log_proposal(node.rule, node) - log_delete_insert_ratio_ -
                           compute_log_count(2 * split_count - 1) + compute_log_count(split_count);
      proposed = sibling;
      break;
    case MoveType::kChange:
      proposal_.draw_rule(node, pool_, random_, rule_);
      log_proposal_ratio = compute_log_proposal(node.rule, node);
      log_proposal_ratio -= compute_log_proposal(rule_, node);
      proposed = pool_.make_template(rule_, child, sibling);
      break;
    case MoveType::kPerturb:
      if (prior_.get_features().uses_level_mask(node.rule.split.feature)) {
        return perturb_level_mask(selected, inverse_temperature);
      }
      proposed = propose_threshold_shift(node);
      break;
    case MoveType::kRotate:
      if (child->is_leaf()) return false;
      proposed = propose_rotation(node, is_child_left, log_proposal_ratio);
      break;
    case MoveType::kSwap: {
      if (child->is_leaf()) return false;
      TreeNode* new_child = pool_.make_template(node.rule, child->left, child->right);
      proposed = make_oriented_template(child->rule, new_child, sibling, is_child_left);
      break;
    }
    case MoveType::kTranspose:
      proposed = propose_transposition(node, is_child_left, log_proposal_ratio);
      break;
  }
  return accept_or_reject(selected, proposed, log_proposal_ratio, inverse_temperature);
}

double MetropolisKernel::get_shift_bound(int feature) const {
  const auto threshold_count = static_cast<double>(prior_.get_thresholds(feature).size());
  return kMinShiftBound + kMaxShiftFraction * threshold_count;
}

// The magnitude is floor(u) - 1 for u log-uniform on [1, bound), because the posterior of a
// threshold may be narrow or wide.
int MetropolisKernel::draw_shift(int feature) {
  const int magnitude = static_cast<int>(std::pow(get_shift_bound(feature), random_.uniform())) - 1;
  return random_.fair_bernoulli() ? magnitude : -magnitude;
}

double MetropolisKernel::compute_log_shift_probability(int feature, int shift) const {
  const double bound = get_shift_bound(feature);
  const double lower = std::abs(shift) + 1;
  if (lower >= bound) return -kInfinity;
  const double upper = std::min(lower + 1, bound);
  const double magnitude_probability = std::log(upper / lower) / std::log(bound);
  return std::log(magnitude_probability / (shift == 0 ? 1 : 2));
}

// Moves the threshold by `shift` candidates. Returns false if that leaves their range.
bool MetropolisKernel::shift_threshold(SplitRule& rule, int shift) const {
  Split& split = rule.split;
  const Doubles& thresholds = prior_.get_thresholds(split.feature);
  split.threshold_index += shift;
  if (split.threshold_index < 0 || split.threshold_index >= length(thresholds)) return false;
  split.threshold = thresholds[split.threshold_index];
  row_index_.compute_left_rows(rule);
  return true;
}

TreeNode* MetropolisKernel::propose_threshold_shift(const TreeNode& node) {
  if (node.rule.split.threshold_index == kNone) return nullptr;
  rule_.split = node.rule.split;
  const int shift = draw_shift(rule_.split.feature);
  if (shift == 0 || !shift_threshold(rule_, shift)) return nullptr;
  return pool_.make_template(rule_, node.left, node.right);
}

// Runs several Metropolis steps that each flip one level. Then, with probability 1/2, complements
// the mask and exchanges the children, which leaves the partition unchanged.
bool MetropolisKernel::perturb_level_mask(TreeNode*& node, double inverse_temperature) {
  const int level_count = prior_.get_features().level_counts[node->rule.split.feature];
  const int flip_count = std::min(1 + level_count / kLevelsPerFlip, kMaxFlipCount);
  bool is_any_accepted = false;
  for (int i = 0; i < flip_count; ++i) {
    rule_ = node->rule;
    row_index_.flip_level(rule_, 1 + random_.uniform_index(level_count));
    TreeNode* proposed = pool_.make_template(rule_, node->left, node->right);
    if (accept_or_reject(node, proposed, 0, inverse_temperature)) is_any_accepted = true;
  }
  if (random_.fair_bernoulli()) {
    SplitRule& rule = node->rule;
    const RowSet& all_rows = row_index_.get_all_rows();
    for (uint32_t& word : rule.level_mask) word = ~word;
    for (size_t w = 0; w < rule.left_rows.size(); ++w) rule.left_rows[w] ^= all_rows[w];
    std::swap(node->left, node->right);
  }
  return is_any_accepted;
}

// ((A, B), C) becomes (A, (B, C)), or the mirror image. Two splits on the same factor are rewritten
// so that every level keeps its subtree. In the new lower split, the bits of A's levels affect no
// row and are drawn uniformly; the reverse move likewise draws the bits of C's levels.
TreeNode* MetropolisKernel::propose_rotation(const TreeNode& node, bool uses_left_child,
                                             double& log_proposal_ratio) {
  const TreeNode& child = uses_left_child ? *node.left : *node.right;
  SplitRule& upper_rule = rule_;
  SplitRule& lower_rule = second_rule_;
  upper_rule = child.rule;
  lower_rule = node.rule;
  const FeatureMatrix& features = prior_.get_features();
  const int feature = upper_rule.split.feature;
  if (feature == lower_rule.split.feature && features.uses_level_mask(feature)) {
    for (int level = 1; level <= features.level_counts[feature]; ++level) {
      const bool is_in_c = contains_level(node.rule.level_mask.data(), level) != uses_left_child;
      const bool is_routed_to_a =
          contains_level(child.rule.level_mask.data(), level) == uses_left_child;
      if (is_in_c) {
        log_proposal_ratio -= std::log(2.0);
        if (is_routed_to_a) row_index_.flip_level(upper_rule, level);
      } else if (is_routed_to_a) {
        log_proposal_ratio += std::log(2.0);
        if (random_.fair_bernoulli()) row_index_.flip_level(lower_rule, level);
      }
    }
  }
  TreeNode* subtree_a = uses_left_child ? child.left : child.right;
  TreeNode* subtree_b = uses_left_child ? child.right : child.left;
  TreeNode* subtree_c = uses_left_child ? node.right : node.left;
  TreeNode* lower_node = make_oriented_template(lower_rule, subtree_b, subtree_c, uses_left_child);
  return make_oriented_template(upper_rule, subtree_a, lower_node, uses_left_child);
}

// ((A, B), (C, D)) becomes ((A, C), (B, D)). One child's split moves to the parent and the other's
// is discarded. The parent's split moves to one child, and a copy with a shifted threshold to the
// other.
TreeNode* MetropolisKernel::propose_transposition(const TreeNode& node, bool uses_left_child,
                                                  double& log_proposal_ratio) {
  const TreeNode& left = *node.left;
  const TreeNode& right = *node.right;
  if (left.is_leaf() || right.is_leaf()) return nullptr;
  const Split& parent_split = node.rule.split;
  const Split& left_split = left.rule.split;
  const Split& right_split = right.rule.split;
  const FeatureMatrix& features = prior_.get_features();
  if (left_split.feature != right_split.feature ||
      (left_split.threshold_index == kNone) != (right_split.threshold_index == kNone) ||
      features.uses_level_mask(left_split.feature) ||
      features.uses_level_mask(parent_split.feature)) {
    return nullptr;
  }
  if (left_split.threshold_index != kNone) {
    const int reverse_shift = left_split.threshold_index - right_split.threshold_index;
    log_proposal_ratio += compute_log_shift_probability(left_split.feature, reverse_shift);
  }
  if (log_proposal_ratio == -kInfinity) return nullptr;
  SplitRule& shifted_rule = rule_;
  shifted_rule = node.rule;
  if (parent_split.threshold_index != kNone) {
    const int shift = draw_shift(parent_split.feature);
    if (!shift_threshold(shifted_rule, shift)) return nullptr;
    log_proposal_ratio -= compute_log_shift_probability(parent_split.feature, shift);
  }
  const bool is_left_shifted = random_.fair_bernoulli();
  TreeNode* new_left =
      pool_.make_template(is_left_shifted ? shifted_rule : node.rule, left.left, right.left);
  TreeNode* new_right =
      pool_.make_template(is_left_shifted ? node.rule : shifted_rule, left.right, right.right);
  return pool_.make_template(uses_left_child ? left.rule : right.rule, new_left, new_right);
}

void MetropolisKernel::grow_greedily(TreeNode*& node, const Runtime& runtime) {
  if (node->is_terminal) return;
  TreeNode* best = nullptr;
  double max_log_likelihood = node->log_likelihood + kMinGreedyGain;
  const auto evaluate_candidate = [&](TreeNode* candidate_template) {
    runtime.check_cancelled();
    TreeNode* candidate =
        candidate_template == nullptr
            ? nullptr
            : pool_.build_subtree(candidate_template, best != nullptr ? best : node);
    pool_.clear_templates();
    if (candidate != nullptr &&
        candidate->log_likelihood > max_log_likelihood + kMinGreedyImprovement) {
      max_log_likelihood = candidate->log_likelihood;
      std::swap(best, candidate);
    }
    pool_.release_node(candidate);
  };

  const Index feature_count = length(prior_.get_usable_features());
  const Index candidate_count = std::min(
      kGreedyCandidatesPerFeature * feature_count + kExtraGreedyCandidates, kMaxGreedyCandidates);
  for (Index i = 0; i < candidate_count; ++i) {
    proposal_.draw_rule(*node, pool_, random_, rule_);
    evaluate_candidate(pool_.make_template(rule_, node, node));
  }
  if (best == nullptr) return;

  const int feature = best->rule.split.feature;
  const int level_count = prior_.get_features().level_counts[feature];
  const int refinement_count = std::clamp(kGreedyRefinementsPerLevel * level_count,
                                          kMinGreedyRefinements, kMaxGreedyRefinements);
  for (int i = 0; i < refinement_count; ++i) {
    if (prior_.get_features().uses_level_mask(feature)) {
      rule_ = best->rule;
      row_index_.flip_level(rule_, 1 + random_.uniform_index(level_count));
      evaluate_candidate(pool_.make_template(rule_, best->left, best->right));
    } else {
      evaluate_candidate(propose_threshold_shift(*best));
    }
  }
  pool_.release_node(node);
  node = best;
  grow_greedily(node->left, runtime);
  grow_greedily(node->right, runtime);
  node->update_subtree_totals();
}

}  // namespace metatrees
