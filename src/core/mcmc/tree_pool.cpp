#include "mcmc/tree_pool.h"

#include <array>

namespace metatrees {
namespace {

// The constants in this file were chosen empirically.
// Statistics are recomputed after this many incremental updates, which bounds their rounding error.
constexpr int kMaxUpdateCount = 30;
// The overhead of one call that adds or removes rows, as an equivalent number of rows.
constexpr Index kCallOverheadRows = 8;

constexpr int kMinEvidenceCacheBits = 8;
constexpr int kMaxEvidenceCacheBits = 18;
constexpr size_t kMaxRangeCacheSize = 1 << 11;

// The cost model. The cost determines the run length, so changing these values changes seeded
// results.
constexpr double kNodeBaseCost = 28;
constexpr double kNodeCostPerWord = 1.2;
constexpr double kRowBaseCost = 1.5;
constexpr double kEvidenceBaseCost = 50;
constexpr double kEvidenceCostPerStatistic = 0.3;
constexpr double kOperationsPerCostUnit = 40;
constexpr double kFixedThresholdCostPerRow = 10;
constexpr double kRankRangeCostInNodes = 2;
constexpr double kPresentLevelsCostInNodes = 3;
constexpr double kMergeCostInRows = 4;

Index count_rows(const RowSet& rows) {
  Index count = 0;
  for (const uint64_t word : rows) count += count_bits(word);
  return count;
}

Index compute_hamming_distance(const RowSet& a, const RowSet& b) {
  Index distance = 0;
  for (Index w = 0; w < length(a); ++w) distance += count_bits(a[w] ^ b[w]);
  return distance;
}

const auto kLogCountTable = []() noexcept {
  std::array<double, 512> table{};
  for (size_t count = 0; count < table.size(); ++count) table[count] = std::log(count);
  return table;
}();

}  // namespace

double compute_log_count(Index count) {
  return count < length(kLogCountTable) ? kLogCountTable[count] : std::log(count);
}

TreePool::TreePool(const SamplingProblem& problem, const RowSetIndex& row_index,
                   double expected_step_count)
    : prior_(problem.split_prior),
      records_(problem.data.records),
      row_index_(row_index),
      pruning_sum_(prior_.get_tree_prior().split_prob),
      small_sample_scorer_(problem.family, records_),
      scorer_(problem.family.make_scorer(records_)),
      row_buffer_(problem.data.get_row_count()) {
  const int cache_bits =
      std::clamp(std::ilogb(expected_step_count + 1), kMinEvidenceCacheBits, kMaxEvidenceCacheBits);
  evidence_cache_.resize(size_t{1} << cache_bits);
  range_cache_.resize(std::min(evidence_cache_.size(), kMaxRangeCacheSize));

  const auto statistics_size = static_cast<double>(scorer_->get_statistics_size());
  const auto word_count = static_cast<double>(row_index.get_all_rows().size());
  const auto row_width = static_cast<double>(records_.width);
  node_cost_ = kNodeBaseCost + kNodeCostPerWord * word_count;
  row_cost_ = kRowBaseCost + statistics_size / kOperationsPerCostUnit;
  evidence_cost_ = kEvidenceBaseCost + statistics_size * (kEvidenceCostPerStatistic +
                                                          row_width / kOperationsPerCostUnit);
}

void TreePool::free_node(TreeNode* node) {
  release_node(node->left);
  release_node(node->right);
  free_nodes_.push_back(node);
}

TreeNode* TreePool::make_template(const SplitRule& rule, TreeNode* left, TreeNode* right) {
  TreeNode* node = allocate_node();
  templates_.push_back(node);
  node->rule = rule;
  node->left = left;
  node->right = right;
  return node;
}

TreeNode* TreePool::load_template(const TreeStructures& trees, int node) {
  const NodeIndices& indices = trees.nodes[node];
  if (indices.feature == kNone) return get_leaf_template();
  SplitRule rule;
  rule.split = trees.get_split(node);
  rule.split.threshold_index = prior_.find_threshold_index(indices.feature, rule.split.threshold);
  copy_split(prior_.get_features(), rule.split, trees.level_masks.data(), rule.level_mask);
  row_index_.compute_left_rows(rule);
  TreeNode* left = load_template(trees, indices.left);
  TreeNode* right = load_template(trees, indices.right);
  return make_template(rule, left, right);
}

void TreePool::clear_templates() {
  for (TreeNode* node : templates_) free_nodes_.push_back(node);
  templates_.clear();
}

// The likelihood is the expensive part, so it is computed only after every split has been
// validated.
TreeNode* TreePool::build_subtree(TreeNode* source, TreeNode* replaced) {
  const RowSet& rows = replaced == nullptr ? row_index_.get_all_rows() : replaced->rows;
  const int depth = replaced == nullptr ? 0 : replaced->depth;
  TreeNode* node = route_rows(source, rows, rows, /*is_left=*/true, depth);
  if (node != nullptr) compute_log_likelihood(node, source, replaced);
  return node;
}

// Instantiates `source` for the `parent_rows` that are in `left_rows` or, if `is_left` is false,
// for the others. Sets each node's rows and prior terms. Returns null if a split has prior
// probability 0.
TreeNode* TreePool::route_rows(TreeNode* source, const RowSet& parent_rows, const RowSet& left_rows,
                               bool is_left, int depth) {
  TreeNode* node = allocate_node();
  const size_t word_count = parent_rows.size();
  node->rows.resize(word_count);
  uint64_t* node_words = node->rows.data();
  const uint64_t* parent_words = parent_rows.data();
  const uint64_t* left_words = left_rows.data();
  const uint64_t complement_mask = is_left ? 0 : ~uint64_t{0};
  uint64_t row_hash = 0;
  Index min_row_count = 0;  // Counts at most two rows per word.
  for (size_t w = 0; w < word_count; ++w) {
    const uint64_t word = parent_words[w] & (left_words[w] ^ complement_mask);
    node_words[w] = word;
    row_hash += derive_key(word, w);
    min_row_count += static_cast<Index>(word != 0) + static_cast<Index>((word & (word - 1)) != 0);
  }
  if (source->depth == depth && source->row_hash == row_hash) {
    free_nodes_.push_back(node);
    ++source->reference_count;
    return source;
  }

  node->row_hash = row_hash;
  node->depth = depth;
  node->is_terminal = depth >= prior_.get_tree_prior().max_depth ||
                      (min_row_count <= row_index_.get_max_duplicate_count() &&
                       row_index_.are_duplicates(node->rows));
  if (source->is_leaf()) {
    __builtin_prefetch(&get_evidence_cache_entry(row_hash));
    node->split_count = 0;
    node->terminal_count = node->is_terminal ? 1 : 0;
    node->log_prior = node->is_terminal ? 0 : pruning_sum_.get_log_leaf_prob();
    return node;
  }

  if (source->is_template()) {
    swap(node->rule, source->rule);
  } else {
    node->rule = source->rule;
  }
  node->log_split_prior = node->is_terminal
                              ? -kInfinity
                              : pruning_sum_.get_log_split_prob() + compute_log_rule_prior(*node);
  const RowSet& rule_rows = node->rule.left_rows;
  if (node->log_split_prior > -kInfinity) {
    node->left = route_rows(source->left, node->rows, rule_rows, /*is_left=*/true, depth + 1);
  }
  if (node->left != nullptr) {
    node->right = route_rows(source->right, node->rows, rule_rows, /*is_left=*/false, depth + 1);
  }
  if (node->right != nullptr) return node;
  release_node(node);
  return nullptr;
}

RankRange TreePool::get_rank_range(const TreeNode& node, int feature) {
  if (!prior_.has_sampled_threshold(feature)) return {};
  const uint64_t key = derive_key(node.row_hash, feature);
  RangeCacheEntry& entry = range_cache_[key & (range_cache_.size() - 1)];
  if (entry.key != key) {
    entry = {key, row_index_.find_rank_range(feature, node.rows)};
    cost_ += kRankRangeCostInNodes * node_cost_;
  }
  return entry.range;
}

const std::vector<uint32_t>& TreePool::get_present_levels(const TreeNode& node, int feature) {
  const uint64_t key = derive_key(node.row_hash, feature);
  if (key != present_levels_key_) {
    row_index_.find_present_levels(feature, node.rows, present_levels_);
    present_levels_key_ = key;
  }
  cost_ += kPresentLevelsCostInNodes * node_cost_;
  return present_levels_;
}

// The log prior probability of the node's rule, given that the node splits. Under a deterministic
// ThresholdRule, also recomputes the threshold for the node's rows.
double TreePool::compute_log_rule_prior(TreeNode& node) {
  Split& split = node.rule.split;
  if (prior_.has_sampled_threshold(split.feature)) {
    const auto [low, high] = get_rank_range(node, split.feature);
    const double log_weight = prior_.get_log_weight(split.feature);
    if (low == high) return split.threshold_index == kNone ? log_weight : -kInfinity;
    if (split.threshold_index < low || split.threshold_index >= high) return -kInfinity;
    return log_weight - compute_log_count(high - low);
  }
  const bool is_factor = prior_.get_features().level_counts[split.feature] > 0;
  if (is_factor) return prior_.refit_split(split, {});
  const RowIndices rows = list_rows(node.rows, row_buffer_);
  cost_ += kFixedThresholdCostPerRow * static_cast<double>(rows.size);
  const double log_prior = prior_.refit_split(split, rows);
  row_index_.compute_left_rows(node.rule);
  return log_prior;
}

// Completes the subtree totals of `node`, which route_rows() built from `source`.
void TreePool::compute_log_likelihood(TreeNode* node, TreeNode* source, TreeNode* replaced) {
  if (node == source) return;
  if (node->is_leaf()) {
    EvidenceCacheEntry& entry = get_evidence_cache_entry(node->row_hash);
    if (entry.key != node->row_hash) {
      entry = {node->row_hash, compute_leaf_log_evidence(*node, *source, replaced)};
    }
    node->log_likelihood = entry.log_evidence;
    return;
  }
  compute_log_likelihood(node->left, source->left, replaced);
  compute_log_likelihood(node->right, source->right, replaced);
  node->update_subtree_totals();
}

void TreePool::add_row_cost(RowIndices rows) {
  cost_ += row_cost_ * static_cast<double>(rows.size + kCallOverheadRows);
}

// Computes the statistics if they are unset or have had too many incremental updates.
const Doubles& TreePool::get_statistics(TreeNode& node) {
  if (node.update_count != kNone && node.update_count <= kMaxUpdateCount) return node.statistics;
  if (node.is_leaf()) {
    node.statistics.resize(scorer_->get_statistics_size());
    std::fill(node.statistics.begin(), node.statistics.end(), 0.0);
    const RowIndices rows = list_rows(node.rows, row_buffer_);
    add_row_cost(rows);
    scorer_->add_rows(records_, rows, node.statistics.data());
    node.update_count = 0;
  } else {
    node.statistics = get_statistics(*node.left);
    const Doubles& right_statistics = get_statistics(*node.right);
    scorer_->merge_statistics(node.statistics.data(), right_statistics.data(), 1);
    node.update_count = std::max(node.left->update_count, node.right->update_count);
    cost_ += kMergeCostInRows * row_cost_;
  }
  return node.statistics;
}

// Updates the statistics of `source` or of `replaced` incrementally, if that is cheaper than
// summing the rows of `leaf`.
double TreePool::compute_leaf_log_evidence(TreeNode& leaf, TreeNode& source, TreeNode* replaced) {
  const Index row_count = count_rows(leaf.rows);
  cost_ += node_cost_;
  if (row_count <= records_.max_small_sample_size / 2) {
    cost_ += evidence_cost_ * static_cast<double>(row_count) / static_cast<double>(records_.width);
    return small_sample_scorer_.compute_log_evidence(nullptr, list_rows(leaf.rows, row_buffer_));
  }
  cost_ += evidence_cost_;
  TreeNode* nearest = nullptr;
  Index min_distance = row_count - kCallOverheadRows;
  for (TreeNode* candidate : {&source, replaced}) {
    if (candidate == nullptr || candidate->is_template() || min_distance <= kCallOverheadRows) {
      continue;
    }
    const Index distance = compute_hamming_distance(leaf.rows, candidate->rows);
    if (distance < min_distance) {
      min_distance = distance;
      nearest = candidate;
    }
  }
  if (nearest == nullptr) return scorer_->compute_log_evidence(get_statistics(leaf).data());

  leaf.statistics = get_statistics(*nearest);
  leaf.update_count = nearest->update_count + 1;
  const RowIndices added_rows = list_set_difference(leaf.rows, nearest->rows, row_buffer_);
  if (added_rows.size > 0) {
    add_row_cost(added_rows);
    scorer_->add_rows(records_, added_rows, leaf.statistics.data());
  }
  if (added_rows.size < min_distance) {
    const RowIndices removed_rows = list_set_difference(nearest->rows, leaf.rows, row_buffer_);
    add_row_cost(removed_rows);
    scorer_->remove_rows(records_, removed_rows, leaf.statistics.data());
  }
  return scorer_->compute_log_evidence(leaf.statistics.data());
}

int TreePool::save_subtree(const TreeNode& node, TreeStructures& out) const {
  if (node.is_leaf()) return out.add_leaf();
  const int left = save_subtree(*node.left, out);
  const int right = save_subtree(*node.right, out);
  const FeatureMatrix& features = prior_.get_features();
  Split split = node.rule.split;
  // A rule owns its level mask, so the mask's offset is 0.
  if (features.uses_level_mask(split.feature)) split.threshold = 0;
  const double threshold =
      copy_split(features, split, node.rule.level_mask.data(), out.level_masks);
  return out.add_node(split.feature, threshold, left, right);
}

double TreePool::compute_log_predictive_density(TreeNode* root, int row) {
  TreeNode* node = root;
  while (!node->is_leaf()) node = contains_row(node->left->rows, row) ? node->left : node->right;
  statistics_buffer_ = get_statistics(*node);
  scorer_->add_rows(records_, {&row, 1}, statistics_buffer_.data());
  return scorer_->compute_log_evidence(statistics_buffer_.data()) - node->log_likelihood;
}

}  // namespace metatrees
