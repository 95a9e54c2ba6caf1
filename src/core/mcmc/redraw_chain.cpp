#include "mcmc/redraw_chain.h"

#include "tree/node_statistics.h"

namespace metatrees {
namespace {

// The settings of the published sampler.
constexpr double kTargetAcceptanceRate = 0.3;
constexpr int kRedrawStepsPerExchange = 10;
constexpr int kSwapAttemptsPerExchange = 4;

// The start and limits of the adaptation of max_keep_prob. Chosen empirically.
constexpr double kInitialMaxKeepProb = 0.9;
constexpr double kMaxKeepProbLowerLimit = 0.01;
constexpr double kMaxKeepProbUpperLimit = 0.999;

// Memory use is counted in nodes, and a node takes about as much as this many level mask words.
constexpr size_t kMaskWordsPerNode = 16;
// Garbage is collected when memory use exceeds twice that of the live nodes by this much.
constexpr size_t kMinGarbageNodeCount = 4096;

// Nodes are immutable apart from saved_index, so a proposal shares every unchanged subtree.
struct StructureNode {
  Split split;
  int left = kNone;
  int right = kNone;
  int row_count = 0;
  int saved_index = kNone;  // Its index in the output structures, once it has been saved.
  // See PruningSum.
  double log_f = 0;
  double log_q = 0;
  double split_prob = 0;

  bool is_leaf() const { return split.feature == kNone; }
};

// The state at one temperature.
struct Replica {
  int root = kNone;
  std::vector<int> rows;  // Ordered so that each node's rows are contiguous.
};

class RedrawSampler {
 public:
  RedrawSampler(const SamplingProblem& problem, Random& random, const Runtime& runtime)
      : prior_(problem.split_prior),
        pruning_sum_(prior_.get_tree_prior().split_prob),
        node_statistics_(problem.family, problem.data.records),
        random_(random),
        runtime_(runtime),
        scratch_(problem.data.get_row_count()) {}

  double max_keep_prob = 0;

  Replica draw_initial_replica() {
    Replica replica;
    replica.rows = make_index_sequence(length(scratch_));
    replica.root = draw_subtree(replica.rows, 0, kNone, nullptr);
    return replica;
  }

  double get_log_q(const Replica& replica) const { return nodes_[replica.root].log_q; }

  // Runs one Metropolis-Hastings step, and returns whether the proposal was accepted.
  bool run_step(Replica& replica, double inverse_temperature) {
    const size_t node_count = nodes_.size();
    const size_t mask_word_count = level_masks_.size();
    proposed_rows_ = replica.rows;
    log_proposal_ratio_ = 0;
    const int proposed_root = propose_subtree(replica.root, proposed_rows_, 0);
    const double log_likelihood_ratio = nodes_[proposed_root].log_q - get_log_q(replica);
    if (!random_.accept_metropolis(inverse_temperature * log_likelihood_ratio +
                                   log_proposal_ratio_)) {
      nodes_.resize(node_count);
      level_masks_.resize(mask_word_count);
      return false;
    }
    replica.root = proposed_root;
    replica.rows.swap(proposed_rows_);
    return true;
  }

  // Appends the unsaved nodes of a subtree to `out`, and returns the index of its root there.
  int save_subtree(int index, TreeStructures& out) {
    StructureNode& node = nodes_[index];
    if (node.saved_index != kNone) return node.saved_index;
    if (node.is_leaf()) {
      node.saved_index = out.add_leaf();
    } else {
      const int left = save_subtree(node.left, out);
      const int right = save_subtree(node.right, out);
      const double threshold =
          copy_split(prior_.get_features(), node.split, level_masks_.data(), out.level_masks);
      node.saved_index = out.add_node(node.split.feature, threshold, left, right);
    }
    return node.saved_index;
  }

  // Mark-compact garbage collection. Children precede their parents, so one backward pass marks the
  // live nodes and one forward pass moves them.
  void collect_garbage(std::vector<Replica>& replicas) {
    if (get_memory_use() < 2 * live_memory_use_ + kMinGarbageNodeCount) return;
    std::vector<char> is_live(nodes_.size());
    for (const Replica& replica : replicas) is_live[replica.root] = 1;
    for (Index i = length(nodes_) - 1; i >= 0; --i) {
      if (is_live[i] == 0 || nodes_[i].is_leaf()) continue;
      is_live[nodes_[i].left] = 1;
      is_live[nodes_[i].right] = 1;
    }
    std::vector<int> new_indices(nodes_.size(), kNone);
    std::vector<uint32_t> live_masks;
    int live_count = 0;
    for (Index i = 0; i < length(nodes_); ++i) {
      if (is_live[i] == 0) continue;
      StructureNode node = nodes_[i];
      if (!node.is_leaf()) {
        node.left = new_indices[node.left];
        node.right = new_indices[node.right];
        node.split.threshold =
            copy_split(prior_.get_features(), node.split, level_masks_.data(), live_masks);
      }
      nodes_[live_count] = node;
      new_indices[i] = live_count;
      ++live_count;
    }
    nodes_.resize(live_count);
    level_masks_ = live_masks;
    live_memory_use_ = get_memory_use();
    for (Replica& replica : replicas) replica.root = new_indices[replica.root];
  }

 private:
  size_t get_memory_use() const { return nodes_.size() + level_masks_.size() / kMaskWordsPerNode; }

  double get_keep_prob(int index) const {
    return std::min(nodes_[index].split_prob, max_keep_prob);
  }

  int add_node(const StructureNode& node) {
    nodes_.push_back(node);
    return static_cast<int>(nodes_.size()) - 1;
  }

  // Computes log_q and split_prob from the node's children, and appends the node.
  int add_internal_node(StructureNode node) {
    const PruningSum::Result result =
        pruning_sum_(node.log_f, nodes_[node.left].log_q + nodes_[node.right].log_q);
    node.log_q = result.log_q;
    node.split_prob = result.split_prob;
    node.saved_index = kNone;
    return add_node(node);
  }

  // Draws a subtree from the prior. Its root does not split on `excluded_feature`.
  int draw_subtree(RowIndices rows, int depth, int excluded_feature, double* parent_statistics) {
    StructureNode node;
    node.row_count = static_cast<int>(rows.size);
    double* statistics = node_statistics_.reset_statistics_unless_small(depth, rows);
    if (prior_.is_terminal(rows, depth)) {
      node_statistics_.add_rows(rows, statistics);
    } else {
      node.split = prior_.draw_split(rows, excluded_feature, random_, level_masks_);
      runtime_.check_cancelled();
      const Index left_count =
          partition_by_split(prior_.get_features(), node.split.feature, node.split.threshold,
                             level_masks_.data(), rows, scratch_.data());
      node.left = draw_subtree(rows.head(left_count), depth + 1, kNone, statistics);
      node.right = draw_subtree(rows.subspan(left_count), depth + 1, kNone, statistics);
    }
    node.log_f = node_statistics_.compute_log_evidence(statistics, rows);
    node.log_q = node.log_f;
    node_statistics_.merge_into_parent(statistics, rows, parent_statistics);
    return node.is_leaf() ? add_node(node) : add_internal_node(node);
  }

  // Returns the proposed replacement of the subtree at `current`, and updates log_proposal_ratio_.
  // The set of redrawn nodes is an auxiliary variable, which the reverse move must select too. A
  // redrawn node must change its feature only if the feature determines the split.
  int propose_subtree(int current, RowIndices rows, int depth) {
    StructureNode node = nodes_[current];
    if (node.is_leaf()) return current;
    if (random_.uniform() >= get_keep_prob(current)) {
      const bool must_change_feature = prior_.has_one_split_per_feature();
      const int excluded_feature = must_change_feature ? node.split.feature : kNone;
      const int proposed = draw_subtree(rows, depth, excluded_feature, nullptr);
      log_proposal_ratio_ += std::log((1 - get_keep_prob(proposed)) / (1 - get_keep_prob(current)));
      if (must_change_feature) {
        log_proposal_ratio_ += prior_.compute_log_complement_weight(node.split.feature) -
                               prior_.compute_log_complement_weight(nodes_[proposed].split.feature);
      }
      return proposed;
    }
    const Index left_count = nodes_[node.left].row_count;
    node.left = propose_subtree(node.left, rows.head(left_count), depth + 1);
    node.right = propose_subtree(node.right, rows.subspan(left_count), depth + 1);
    if (node.left == nodes_[current].left && node.right == nodes_[current].right) return current;
    const int proposed = add_internal_node(node);
    log_proposal_ratio_ += std::log(get_keep_prob(proposed) / get_keep_prob(current));
    return proposed;
  }

  const SplitPrior& prior_;
  const PruningSum pruning_sum_;
  NodeStatistics node_statistics_;
  Random& random_;
  const Runtime& runtime_;
  std::vector<StructureNode> nodes_;
  std::vector<uint32_t> level_masks_;
  std::vector<int> scratch_;
  std::vector<int> proposed_rows_;
  size_t live_memory_use_ = 0;     // After the last garbage collection.
  double log_proposal_ratio_ = 0;  // Reverse over forward.
};

// One Robbins-Monro update on the log odds. A higher max_keep_prob gives smaller changes, and so a
// higher acceptance rate.
double adapt_max_keep_prob(double max_keep_prob, bool is_accepted, int step) {
  const double step_size = 2 / std::sqrt(step + 3.0);
  const double error = kTargetAcceptanceRate - (is_accepted ? 1 : 0);
  const double odds = max_keep_prob / (1 - max_keep_prob) * std::exp(step_size * error);
  return std::clamp(odds / (1 + odds), kMaxKeepProbLowerLimit, kMaxKeepProbUpperLimit);
}

}  // namespace

RedrawChainResult run_redraw_chain(const SamplingProblem& problem, const RedrawSettings& settings,
                                   Random random, Runtime& runtime, double progress_fraction) {
  RedrawSampler sampler(problem, random, runtime);
  const bool is_adaptive = std::isnan(settings.max_keep_prob);
  sampler.max_keep_prob = is_adaptive ? kInitialMaxKeepProb : settings.max_keep_prob;
  std::vector<Replica> replicas(settings.temperature_count);
  for (Replica& replica : replicas) replica = sampler.draw_initial_replica();

  const double temperature_count = settings.temperature_count;
  const Index pair_count = settings.temperature_count - 1;
  Doubles swap_attempts(pair_count);
  Doubles swap_acceptances(pair_count);
  const auto attempt_swap = [&] {
    const int j = random.uniform_index(pair_count);
    const double log_q_difference =
        sampler.get_log_q(replicas[j]) - sampler.get_log_q(replicas[j + 1]);
    ++swap_attempts[j];
    if (!random.accept_metropolis(log_q_difference / temperature_count)) return;
    std::swap(replicas[j], replicas[j + 1]);
    ++swap_acceptances[j];
  };

  RedrawChainResult result;
  const int step_count = settings.burn_in_count + settings.draw_count;
  for (int step = 1; step <= step_count; ++step) {
    bool is_accepted = false;  // After the loop, for the replica at inverse temperature 1.
    for (int j = 0; j < length(replicas); ++j) {
      is_accepted = sampler.run_step(replicas[j], (j + 1) / temperature_count);
    }
    if (pair_count > 0 && step % kRedrawStepsPerExchange == 0) {
      for (int i = 0; i < kSwapAttemptsPerExchange; ++i) attempt_swap();
    }
    sampler.collect_garbage(replicas);
    runtime.report_progress(progress_fraction / step_count);
    if (step > settings.burn_in_count) {
      result.draws.add_draw(sampler.save_subtree(replicas.back().root, result.draws.structures));
      result.trace.push_back(sampler.get_log_q(replicas.back()));
      if (is_accepted) result.acceptance_rate += 1.0 / settings.draw_count;
    } else if (is_adaptive) {
      sampler.max_keep_prob = adapt_max_keep_prob(sampler.max_keep_prob, is_accepted, step);
    }
  }
  for (Index j = 0; j < pair_count; ++j) {
    result.swap_rates.push_back(swap_acceptances[j] / swap_attempts[j]);
  }
  result.max_keep_prob = sampler.max_keep_prob;
  return result;
}

}  // namespace metatrees
