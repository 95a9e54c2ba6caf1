#include "mcmc/map_tree.h"

#include <map>

namespace metatrees {
namespace {

// Finds the pruning of a structure that maximises prior times evidence, by dynamic programming.
class PruningOptimiser {
 public:
  PruningOptimiser(const Metatree::TreeSet& tree_set, const SplitPrior& prior,
                   const Runtime& runtime)
      : tree_set_(tree_set),
        prior_(prior),
        runtime_(runtime),
        pruning_sum_(prior.get_tree_prior().split_prob),
        max_log_posteriors_(tree_set.tree.nodes.size, kNaN),
        is_split_(tree_set.tree.nodes.size),
        rows_(make_index_sequence(prior.get_features().x.rows)),
        scratch_(rows_.size()) {}

  // Returns the unnormalised log posterior probability of the best pruning.
  double optimise_structure(int root, bool must_split_root) {
    return optimise_subtree(root, rows_, must_split_root);
  }
  // Whether the best pruning splits `node`, which must be in an optimised structure.
  bool is_split(int node) const { return is_split_[node] != 0; }

 private:
  double optimise_subtree(int node, RowIndices rows, bool must_split) {
    double& max_log_posterior = max_log_posteriors_[node];
    if (!std::isnan(max_log_posterior)) return max_log_posterior;
    runtime_.check_cancelled();
    const NodeIndices& indices = tree_set_.tree.nodes[node];
    const double log_leaf_prior = indices.feature == kNone ? 0 : pruning_sum_.get_log_leaf_prob();
    max_log_posterior = tree_set_.get_header(node).log_evidence + log_leaf_prior;
    if (!tree_set_.tree.is_internal(node)) return max_log_posterior;

    const Index left_count =
        partition_by_split(prior_.get_features(), indices.feature, tree_set_.get_threshold(node),
                           tree_set_.level_masks, rows, scratch_.data());
    const RowIndices left_rows = rows.head(left_count);
    const RowIndices right_rows = rows.subspan(left_count);
    const double log_split_prior =
        pruning_sum_.get_log_split_prob() +
        prior_.compute_log_partition_prior(indices.feature, left_rows, right_rows);
    const double left_value = optimise_subtree(indices.left, left_rows, /*must_split=*/false);
    const double right_value = optimise_subtree(indices.right, right_rows, /*must_split=*/false);
    const double split_value = log_split_prior + (left_value + right_value);
    if (must_split || split_value > max_log_posterior) {
      is_split_[node] = 1;
      max_log_posterior = split_value;
    }
    return max_log_posterior;
  }

  const Metatree::TreeSet& tree_set_;
  const SplitPrior& prior_;
  const Runtime& runtime_;
  PruningSum pruning_sum_;
  Doubles max_log_posteriors_;  // By node; NaN until computed.
  std::vector<char> is_split_;
  std::vector<int> rows_;
  std::vector<int> scratch_;
};

// Represents a pruned tree as the sequence of its nodes' decisions in preorder, with the two
// children of a node ordered by their row set hashes.
class MapTreeSearch {
 public:
  MapTreeSearch(const Metatree& fit, const Runtime& runtime) : fit_(fit), runtime_(runtime) {}

  MapTree find_tree(const SplitPrior* prior) {
    Matches all_structures;
    for (int set_index = 0; set_index < length(fit_.tree_sets); ++set_index) {
      const Metatree::TreeSet& tree_set = fit_.tree_sets[set_index];
      max_pruning_probabilities_.push_back(compute_max_pruning_probabilities(tree_set.tree));
      for (Index s = 0; s < tree_set.roots.size; ++s) {
        all_structures.push_back({set_index, tree_set.root_weights[s], {tree_set.roots[s]}});
      }
    }
    if (prior == nullptr) {
      run_branch_and_bound(all_structures);
    } else {
      select_best_draw(*prior, all_structures, kNone);
      // A feature with few thresholds gives each of its trees a higher prior probability. If no
      // tree is probable, the mode's root split can therefore be one that has little posterior
      // probability.
      const int modal_feature = find_modal_root_feature(all_structures);
      result_.is_root_constrained = result_.probability < kMinUnconstrainedProbability &&
                                    modal_feature != kNone &&
                                    modal_feature != best_decisions_[0].first;
      if (result_.is_root_constrained) select_best_draw(*prior, all_structures, modal_feature);
    }
    const std::vector<ResultNode> nodes = resolve_best_decisions(all_structures);
    size_t position = 0;
    result_.tree.roots.push_back(build_result_subtree(nodes, position));
    return result_;
  }

 private:
  // Both were chosen empirically.
  static constexpr double kMinUnconstrainedProbability = 0.01;
  static constexpr Index kMaxWork = 2000000;
  // A draw must improve the log posterior by this much, so rounding error cannot break a tie.
  static constexpr double kMinImprovement = 1e-8;

  // A structure that is consistent with the decisions so far.
  struct Match {
    int set_index;
    double probability;              // The joint probability of the structure and the decisions.
    std::vector<int> pending_nodes;  // A stack of the nodes that have no decision yet.
  };
  using Matches = std::vector<Match>;

  // (feature, the smaller of the children's row set hashes), which identifies a split by its
  // partition of the training rows.
  using Decision = std::pair<int, double>;
  static constexpr Decision kLeafDecision{kNone, 0};

  // A node of the best tree, with a matching node of one structure.
  struct ResultNode {
    int set_index = 0;
    int node = 0;
    bool is_leaf = false;
    bool is_left_child_first = false;
    double split_prob = 0;
  };

  // For each node, the probability of the most probable pruning of its subtree.
  static Doubles compute_max_pruning_probabilities(const FlatTree<double>& tree) {
    Doubles probabilities(tree.nodes.size, 1);
    for (int node = 0; node < tree.nodes.size; ++node) {
      if (!tree.is_internal(node)) continue;
      const NodeIndices& indices = tree.nodes[node];
      const double split_prob = tree.split_parameters[node].split_prob;
      probabilities[node] = std::max(
          1 - split_prob, split_prob * probabilities[indices.left] * probabilities[indices.right]);
    }
    return probabilities;
  }

  static Decision get_split_decision(const Metatree::TreeSet& tree_set, int node) {
    const NodeIndices& indices = tree_set.tree.nodes[node];
    return {indices.feature, std::min(tree_set.get_header(indices.left).row_set_hash,
                                      tree_set.get_header(indices.right).row_set_hash)};
  }

  static std::pair<int, int> get_ordered_children(const Metatree::TreeSet& tree_set, int node) {
    const NodeIndices& indices = tree_set.tree.nodes[node];
    const bool is_left_first = tree_set.get_header(indices.left).row_set_hash <=
                               tree_set.get_header(indices.right).row_set_hash;
    return is_left_first ? std::pair(indices.left, indices.right)
                         : std::pair(indices.right, indices.left);
  }

  // Returns kNone unless `root` has a split with rows on both sides.
  static int get_root_feature(const Metatree::TreeSet& tree_set, int root) {
    const NodeIndices& indices = tree_set.tree.nodes[root];
    const bool is_proper_split = tree_set.tree.is_internal(root) &&
                                 tree_set.get_header(indices.left).count > 0 &&
                                 tree_set.get_header(indices.right).count > 0;
    return is_proper_split ? indices.feature : kNone;
  }

  // Bounds the probability of any completion of the decisions by giving each structure its own best
  // completion. The bound is exact when no nodes are pending.
  double compute_upper_bound(const Matches& matches) const {
    double bound = 0;
    for (const Match& match : matches) {
      double probability = match.probability;
      for (const int node : match.pending_nodes) {
        probability *= max_pruning_probabilities_[match.set_index][node];
      }
      bound += probability;
    }
    return bound;
  }

  // Returns the matches that remain after each possible decision at the next pending node.
  std::map<Decision, Matches> enumerate_branches(const Matches& matches) const {
    std::map<Decision, Matches> branches;
    for (Match match : matches) {
      const Metatree::TreeSet& tree_set = fit_.tree_sets[match.set_index];
      const int node = match.pending_nodes.back();
      match.pending_nodes.pop_back();
      const double split_prob = tree_set.get_split_prob(node);
      if (split_prob < 1) {
        branches[kLeafDecision].push_back(
            {match.set_index, match.probability * (1 - split_prob), match.pending_nodes});
      }
      if (split_prob == 0) continue;
      const auto [first_child, second_child] = get_ordered_children(tree_set, node);
      match.pending_nodes.insert(match.pending_nodes.end(), {second_child, first_child});
      match.probability *= split_prob;
      branches[get_split_decision(tree_set, node)].push_back(match);
    }
    return branches;
  }

  // A depth-first search in order of decreasing upper bound. A node with one branch is handled by
  // the loop, which limits the depth of the recursion.
  void run_branch_and_bound(Matches matches) {
    const size_t initial_decision_count = current_decisions_.size();
    while (!matches.empty() && !matches[0].pending_nodes.empty()) {
      runtime_.check_cancelled();
      work_ += length(matches);
      std::map<Decision, Matches> branches = enumerate_branches(matches);
      std::vector<std::pair<double, Decision>> ranked_decisions;
      ranked_decisions.reserve(branches.size());
      for (const auto& [decision, branch] : branches) {
        ranked_decisions.emplace_back(compute_upper_bound(branch), decision);
      }
      std::sort(ranked_decisions.rbegin(), ranked_decisions.rend());
      // For a single structure the bound is attained, so the first decision is optimal.
      if (matches.size() == 1) ranked_decisions.resize(1);
      matches.clear();
      for (const auto& [upper_bound, decision] : ranked_decisions) {
        if (has_incumbent_ && upper_bound <= result_.probability) break;
        if (has_incumbent_ && work_ > kMaxWork) {
          result_.is_exact = false;
          break;
        }
        current_decisions_.push_back(decision);
        if (ranked_decisions.size() == 1) {
          matches = std::move(branches[decision]);
        } else {
          run_branch_and_bound(std::move(branches[decision]));
          current_decisions_.pop_back();
        }
      }
    }
    if (!matches.empty()) {
      const double probability = compute_upper_bound(matches);
      if (!has_incumbent_ || probability > result_.probability) {
        has_incumbent_ = true;
        result_.probability = probability;
        best_decisions_ = current_decisions_;
      }
    }
    current_decisions_.resize(initial_decision_count);
  }

  static std::vector<Decision> list_decisions(const Metatree::TreeSet& tree_set, int root,
                                              const PruningOptimiser& optimiser) {
    std::vector<Decision> decisions;
    std::vector<int> stack{root};
    while (!stack.empty()) {
      const int node = stack.back();
      stack.pop_back();
      if (optimiser.is_split(node)) {
        decisions.push_back(get_split_decision(tree_set, node));
        const auto [first_child, second_child] = get_ordered_children(tree_set, node);
        stack.insert(stack.end(), {second_child, first_child});
      } else {
        decisions.push_back(kLeafDecision);
      }
    }
    return decisions;
  }

  // Selects the best pruning of any draw. Unless `root_feature` is kNone, the root must split on
  // it.
  void select_best_draw(const SplitPrior& prior, Matches matches, int root_feature) {
    const bool is_constrained = root_feature != kNone;
    double max_log_posterior = -kInfinity;
    best_decisions_.clear();
    for (const Metatree::TreeSet& tree_set : fit_.tree_sets) {
      PruningOptimiser optimiser(tree_set, prior, runtime_);
      for (const int root : tree_set.roots) {
        if (is_constrained && get_root_feature(tree_set, root) != root_feature) continue;
        const double log_posterior = optimiser.optimise_structure(root, is_constrained);
        if (!best_decisions_.empty() && log_posterior < max_log_posterior + kMinImprovement) {
          continue;
        }
        max_log_posterior = log_posterior;
        best_decisions_ = list_decisions(tree_set, root, optimiser);
      }
    }
    for (const Decision& decision : best_decisions_) {
      matches = enumerate_branches(matches)[decision];
    }
    result_.probability = compute_upper_bound(matches);
  }

  // Returns kNone if a root without a split is more probable than a split on any one feature.
  int find_modal_root_feature(const Matches& all_structures) const {
    Doubles probabilities(fit_.training_features.x.cols + 1);  // Indexed by feature + 1.
    for (const Match& match : all_structures) {
      const Metatree::TreeSet& tree_set = fit_.tree_sets[match.set_index];
      const int root = match.pending_nodes[0];
      const double split_prob = tree_set.get_split_prob(root);
      probabilities[get_root_feature(tree_set, root) + 1] += match.probability * split_prob;
      probabilities[0] += match.probability * (1 - split_prob);
    }
    const auto mode = std::max_element(probabilities.begin(), probabilities.end());
    return static_cast<int>(mode - probabilities.begin()) - 1;
  }

  // For each of best_decisions_, finds its most probable matching node, and its split probability
  // given only its ancestors' decisions. Here each Match has one pending node.
  std::vector<ResultNode> resolve_best_decisions(const Matches& all_structures) const {
    std::vector<ResultNode> result_nodes;
    std::vector<Matches> stack{all_structures};
    for (const Decision& decision : best_decisions_) {
      const Matches matches = std::move(stack.back());
      stack.pop_back();
      ResultNode result_node;
      result_node.is_leaf = decision == kLeafDecision;
      Matches first_matches;
      Matches second_matches;
      double node_probability = 0;
      double split_probability = 0;
      double max_probability = -1;
      for (const Match& match : matches) {
        const Metatree::TreeSet& tree_set = fit_.tree_sets[match.set_index];
        const int node = match.pending_nodes[0];
        const double child_probability = match.probability * tree_set.get_split_prob(node);
        node_probability += match.probability;
        split_probability += child_probability;
        bool is_left_child_first = false;
        if (!result_node.is_leaf) {
          if (!tree_set.tree.is_internal(node) || get_split_decision(tree_set, node) != decision) {
            continue;
          }
          const auto [first_child, second_child] = get_ordered_children(tree_set, node);
          first_matches.push_back({match.set_index, child_probability, {first_child}});
          second_matches.push_back({match.set_index, child_probability, {second_child}});
          is_left_child_first = first_child == tree_set.tree.nodes[node].left;
        }
        if (match.probability > max_probability) {
          max_probability = match.probability;
          result_node.set_index = match.set_index;
          result_node.node = node;
          result_node.is_left_child_first = is_left_child_first;
        }
      }
      result_node.split_prob = node_probability > 0 ? split_probability / node_probability : 0;
      result_nodes.push_back(result_node);
      if (!result_node.is_leaf) stack.insert(stack.end(), {second_matches, first_matches});
    }
    return result_nodes;
  }

  // Appends to the result the subtree that starts at nodes[position], and advances `position` past
  // it. A split with an empty child is replaced by its other child.
  int build_result_subtree(const std::vector<ResultNode>& nodes, size_t& position) {
    const ResultNode& source = nodes[position];
    ++position;
    TreeStructures& tree = result_.tree;
    int node = kNone;
    if (source.is_leaf) {
      node = tree.add_leaf();
    } else {
      int left = build_result_subtree(nodes, position);
      int right = build_result_subtree(nodes, position);
      if (!source.is_left_child_first) std::swap(left, right);
      const Metatree::TreeSet& tree_set = fit_.tree_sets[source.set_index];
      const NodeIndices& indices = tree_set.tree.nodes[source.node];
      if (tree_set.get_header(indices.left).count == 0) return right;
      if (tree_set.get_header(indices.right).count == 0) return left;
      const Split split{indices.feature, kNone, tree_set.get_threshold(source.node)};
      const double threshold =
          copy_split(fit_.training_features, split, tree_set.level_masks, tree.level_masks);
      node = tree.add_node(indices.feature, threshold, left, right);
    }
    tree.split_parameters[node].split_prob = source.split_prob;
    return node;
  }

  const Metatree& fit_;
  const Runtime& runtime_;
  std::vector<Doubles> max_pruning_probabilities_;  // By tree set and node.
  std::vector<Decision> current_decisions_;
  std::vector<Decision> best_decisions_;
  MapTree result_;
  bool has_incumbent_ = false;
  Index work_ = 0;  // The number of matches that branch and bound has expanded.
};

}  // namespace

MapTree find_map_tree(const Metatree& fit, const SplitPrior* prior, const Runtime& runtime) {
  return MapTreeSearch(fit, runtime).find_tree(prior);
}

}  // namespace metatrees
