#include "tree/structures.h"

#include <unordered_map>

#include "tree/node_statistics.h"

namespace metatrees {
namespace {

// A stored hash keeps its upper 48 bits, which a double represents exactly.
constexpr int kDiscardedHashBits = 16;

// Whether a traversal computes the statistics of small nodes, whose evidence does not need them.
enum class SmallNodeStatistics { kSkip, kCompute };

// Routes the training rows through structures, and computes each node's sufficient statistics.
class PostorderTraversal {
 public:
  PostorderTraversal(const TreeStructures& structures, const TreeTrainingData& data,
                     const ConjugateFamily& family, const Runtime& runtime)
      : structures_(structures),
        data_(data),
        runtime_(runtime),
        node_statistics_(family, data.records),
        rows_(make_index_sequence(data.get_row_count())),
        scratch_(data.get_row_count()) {}

  NodeStatistics& get_node_statistics() { return node_statistics_; }

  // Calls visit(node, rows, statistics) in postorder for the nodes under `root` that are flagged in
  // `is_pending`, and clears their flags.
  template <class Visitor>
  void visit_nodes(int root, std::vector<char>& is_pending, SmallNodeStatistics mode,
                   Visitor visit) {
    mode_ = mode;
    visit_subtree(root, rows_, 0, nullptr, is_pending, visit);
  }

 private:
  template <class Visitor>
  void visit_subtree(int node, RowIndices rows, int depth, double* parent_statistics,
                     std::vector<char>& is_pending, Visitor& visit) {
    if (is_pending[node] == 0) {
      node_statistics_.add_rows(rows, parent_statistics);
      return;
    }
    runtime_.check_cancelled();
    is_pending[node] = 0;
    const NodeIndices indices = structures_.nodes[node];
    double* statistics = mode_ == SmallNodeStatistics::kCompute
                             ? node_statistics_.reset_statistics(depth)
                             : node_statistics_.reset_statistics_unless_small(depth, rows);
    const bool has_pending_child = indices.feature != kNone && (is_pending[indices.left] != 0 ||
                                                                is_pending[indices.right] != 0);
    if (has_pending_child) {
      const Index left_count =
          structures_.partition_at_node(data_.features, node, rows, scratch_.data());
      visit_subtree(indices.left, rows.head(left_count), depth + 1, statistics, is_pending, visit);
      visit_subtree(indices.right, rows.subspan(left_count), depth + 1, statistics, is_pending,
                    visit);
    } else {
      node_statistics_.add_rows(rows, statistics);
    }
    visit(node, rows, statistics);
    node_statistics_.merge_into_parent(statistics, rows, parent_statistics);
  }

  const TreeStructures& structures_;
  const TreeTrainingData& data_;
  const Runtime& runtime_;
  NodeStatistics node_statistics_;
  std::vector<int> rows_;
  std::vector<int> scratch_;
  SmallNodeStatistics mode_ = SmallNodeStatistics::kSkip;
};

// Sets split_prob to 0 at the nodes whose children no structure reaches with more than `tolerance`
// times the largest structure weight. Returns a flag for each node that remains reachable.
std::vector<char> prune_negligible_subtrees(TreeStructures& structures, const Doubles& log_weights,
                                            double tolerance) {
  const double max_log_weight = *std::max_element(log_weights.begin(), log_weights.end());
  Doubles node_weights(structures.nodes.size());
  std::vector<char> is_reachable(node_weights.size());
  for (Index s = 0; s < length(log_weights); ++s) {
    const int root = structures.roots[s];
    node_weights[root] = std::max(node_weights[root], std::exp(log_weights[s] - max_log_weight));
    is_reachable[root] = 1;
  }
  for (Index node = length(node_weights) - 1; node >= 0; --node) {
    const double child_weight = node_weights[node] * structures.split_parameters[node].split_prob;
    if (!(child_weight > tolerance)) {
      structures.split_parameters[node].split_prob = 0;
      continue;
    }
    for (const int child : {structures.nodes[node].left, structures.nodes[node].right}) {
      node_weights[child] = std::max(node_weights[child], child_weight);
      is_reachable[child] = 1;
    }
  }
  return is_reachable;
}

}  // namespace

TreePosterior compute_tree_posterior(TreeStructures& structures, const TreeTrainingData& data,
                                     const ConjugateFamily& family, double split_prob,
                                     const Doubles& log_base_weights, double tolerance,
                                     const Runtime& runtime) {
  const PruningSum pruning_sum(split_prob);
  PostorderTraversal traversal(structures, data, family, runtime);
  NodeStatistics& node_statistics = traversal.get_node_statistics();
  TreePosterior posterior;

  // First pass: marginal likelihoods and posterior split probabilities.
  Doubles log_f(structures.nodes.size());
  Doubles log_q(structures.nodes.size());
  const auto sum_prunings = [&](int node, RowIndices rows, const double* statistics) {
    NodeIndices& indices = structures.nodes[node];
    indices.model = kNone;
    log_f[node] = node_statistics.compute_log_evidence(statistics, rows);
    if (indices.feature == kNone) {
      log_q[node] = log_f[node];
      return;
    }
    const PruningSum::Result result =
        pruning_sum(log_f[node], log_q[indices.left] + log_q[indices.right]);
    log_q[node] = result.log_q;
    structures.split_parameters[node].split_prob = result.split_prob;
  };
  std::vector<char> is_pending(structures.nodes.size(), 1);
  Doubles log_weights;
  for (Index s = 0; s < length(structures.roots); ++s) {
    const int root = structures.roots[s];
    traversal.visit_nodes(root, is_pending, SmallNodeStatistics::kSkip, sum_prunings);
    log_weights.push_back(log_base_weights.empty() ? 0 : log_base_weights[s] + log_q[root]);
    posterior.log_q.push_back(log_q[root]);
  }
  if (tolerance >= 1) return posterior;

  // Second pass: one model for each distinct set of rows among the nodes that remain reachable.
  const Index model_stride = kModelHeaderSize + family.get_model_size();
  std::unordered_map<uint64_t, int> model_indices;
  const auto assign_model = [&](int node, RowIndices rows, const double* statistics) {
    const uint64_t hash = hash_row_set(rows);
    const auto [entry, is_new] =
        model_indices.try_emplace(hash, static_cast<int>(model_indices.size()));
    structures.nodes[node].model = entry->second;
    if (!is_new) return;
    double total_weight = 0;
    for (const int row : rows) total_weight += data.records.weight[row];
    const auto stored_hash = static_cast<double>(hash >> kDiscardedHashBits);
    posterior.models.insert(posterior.models.end(), {total_weight, log_f[node], stored_hash});
    posterior.models.resize(length(model_indices) * model_stride);
    double* model = &posterior.models[entry->second * model_stride + kModelHeaderSize];
    node_statistics.get_family().compute_posterior(statistics, model);
  };
  is_pending = prune_negligible_subtrees(structures, log_weights, tolerance);
  for (const int root : structures.roots) {
    traversal.visit_nodes(root, is_pending, SmallNodeStatistics::kCompute, assign_model);
  }
  return posterior;
}

void compute_loo_log_densities(const TreeStructures& structures, const TreeTrainingData& data,
                               const ConjugateFamily& family, double split_prob,
                               const Doubles& weight_changes, const Runtime& runtime, double* out) {
  const PruningSum pruning_sum(split_prob);
  PostorderTraversal traversal(structures, data, family, runtime);
  NodeStatistics& node_statistics = traversal.get_node_statistics();
  ConjugateFamily& scorer = node_statistics.get_family();
  Doubles log_q(structures.nodes.size());
  Doubles row_statistics(family.get_statistics_size());
  Doubles loo_statistics(family.get_statistics_size());
  PackedRows changed_records = data.records;
  changed_records.weight = weight_changes;
  for (double& weight : changed_records.weight) weight = std::abs(weight);

  // On entry, out[row] is the log density under the child that contains `row`.
  const auto update_densities = [&](int node, RowIndices rows, const double* statistics) {
    const NodeIndices& indices = structures.nodes[node];
    const bool is_terminal = indices.feature == kNone;
    const double log_q_children = is_terminal ? 0 : log_q[indices.left] + log_q[indices.right];
    const auto compute_log_q = [&](double log_f, double children_term) {
      return is_terminal ? log_f : pruning_sum(log_f, children_term).log_q;
    };
    log_q[node] =
        compute_log_q(node_statistics.compute_log_evidence(statistics, rows), log_q_children);
    for (int row : rows) {
      if (weight_changes[row] == 0) continue;
      const double sign = weight_changes[row] < 0 ? -1 : 1;
      std::fill(row_statistics.begin(), row_statistics.end(), 0.0);
      scorer.add_rows(changed_records, {&row, 1}, row_statistics.data());
      std::copy_n(statistics, loo_statistics.size(), loo_statistics.begin());
      scorer.merge_statistics(loo_statistics.data(), row_statistics.data(), sign);
      const double loo_log_f = scorer.compute_log_evidence(loo_statistics.data());
      out[row] = log_q[node] - compute_log_q(loo_log_f, log_q_children - out[row]);
    }
  };
  for (const int root : structures.roots) {
    std::vector<char> is_pending(log_q.size(), 1);
    traversal.visit_nodes(root, is_pending, SmallNodeStatistics::kCompute, update_densities);
    out += data.get_row_count();
  }
}

}  // namespace metatrees
