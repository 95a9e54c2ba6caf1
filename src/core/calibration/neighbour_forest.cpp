#include "calibration/neighbour_forest.h"

#include <functional>
#include <numeric>

#include "learners/split_search.h"
#include "tree/extra_trees.h"

namespace metatrees {
namespace {

constexpr int kColumnBits = 8;
constexpr int kColumnLimit = 1 << kColumnBits;
constexpr int kSlotBits = 16;
constexpr int kSlotMask = (1 << kSlotBits) - 1;

bool is_in_tree(Index tree, int dependence_id) {
  constexpr uint64_t kPeriod = NeighbourForest::kTreePeriod;
  const auto index = static_cast<uint64_t>(tree);
  return (derive_key(index / kPeriod, dependence_id) >> 32) % kPeriod == index % kPeriod;
}

// The criterion of ExtraTreesBuilder.
class NeighbourSplitCriterion {
 public:
  // Leaves are ranges of the array that starts at `all_rows`.
  NeighbourSplitCriterion(const NeighbourTrainingData& data, const NeighbourTarget& target,
                          const NeighbourForestSettings& settings, Index tree, const int* all_rows)
      : data_(data),
        target_(target),
        settings_(settings),
        all_rows_(all_rows),
        random_(settings.seed, tree),
        candidate_stride_((target.slot_count + 1) * data.row_stride),
        sums_((kCandidateCount + 1) * candidate_stride_) {}

  // Each column offers its first random threshold that leaves both children enough weight.
  ExtraTreeSplit<float> find_split(RowIndices rows, int depth) {
    constexpr int kMaxDepth = 60;        // Bounds the recursion.
    constexpr float kMinGain = 1e-6F;    // Less is rounding error.
    constexpr float kTieRatio = 1.001F;  // The earlier column wins a tie, whatever the rounding.
    float weight = 0;
    for (Index i = 0; i < rows.size && weight < 2 * settings_.min_leaf_weight; ++i)
      weight += data_.weights[rows[i]];
    if (weight < 2 * settings_.min_leaf_weight || rows.size < 2 || depth > kMaxDepth) return {};

    const NodeRows all{data_.features.data(), data_.row_stride, rows};
    const NodeRows node = all.head(settings_.max_search_row_count);
    draw_thresholds(node, random_, thresholds_);
    accumulate_slot_sums(node, data_.weights.data(), target_.slots.data(), target_.amounts.data(),
                         1, target_.slot_count, thresholds_.data(), sums_.data());
    ExtraTreeSplit<float> best;
    float best_gain = kMinGain;
    for (int column = 0; column < data_.column_count; ++column) {
      const Index candidate = find_valid_candidate(column);
      if (candidate == kNone) continue;
      const float gain = compute_gain(column, candidate);
      if (!(gain > kTieRatio * best_gain)) continue;
      best = {column, thresholds_[candidate * data_.row_stride + column]};
      best_gain = gain;
    }
    return best;
  }

  bool goes_left(ExtraTreeSplit<float> split, int row) const {
    return data_.features[row * data_.row_stride + split.feature] < split.threshold;
  }

  // The end of the leaf's range.
  int make_leaf(RowIndices rows) const { return static_cast<int>(rows.end() - all_rows_); }

 private:
  Index find_valid_candidate(Index column) const {
    const float total = sums_[kCandidateCount * candidate_stride_ + column];
    for (Index candidate = 0; candidate < kCandidateCount; ++candidate) {
      const float left = sums_[candidate * candidate_stride_ + column];
      if (std::min(left, total - left) >= settings_.min_leaf_weight) return candidate;
    }
    return kNone;
  }

  float compute_gain(Index column, Index candidate) const {
    const float* left = &sums_[candidate * candidate_stride_ + column];
    const float* total = &sums_[kCandidateCount * candidate_stride_ + column];
    const float left_fraction = left[0] / total[0];
    float cumulative_excess = 0;
    float sum_of_squares = 0;
    for (Index slot = 1; slot <= target_.slot_count; ++slot) {
      const Index offset = slot * data_.row_stride;
      cumulative_excess += left[offset] - left_fraction * total[offset];
      sum_of_squares += cumulative_excess * cumulative_excess;
    }
    return sum_of_squares / (left[0] * (1 - left_fraction));
  }

  const NeighbourTrainingData& data_;
  const NeighbourTarget& target_;
  const NeighbourForestSettings& settings_;
  const int* all_rows_;
  Random random_;
  Index candidate_stride_;
  Floats sums_;
  Floats thresholds_;
};

std::vector<NeighbourForest::Node> pack_nodes(const ExtraTrees<float, int>& trees) {
  std::vector<NeighbourForest::Node> nodes;
  nodes.reserve(trees.nodes.size());
  for (Index i = 0; i < trees.nodes.size(); ++i) {
    const ExtraTreeNode node = trees.nodes[i];
    const int link = node.is_leaf() ? (-1 - node.child) * kColumnLimit
                                    : node.child * kColumnLimit + node.feature;
    nodes.push_back({link, trees.thresholds[i]});
  }
  return nodes;
}

}  // namespace

void NeighbourForest::fit(const NeighbourTrainingData& data, const NeighbourTarget& target,
                          const NeighbourForestSettings& settings, Runtime& runtime) {
  std::vector<int> rows;
  std::vector<Index> tree_offsets{0};
  for (Index tree = 0; tree < settings.tree_count; ++tree) {
    for (int row = 0; row < length(data.dependence_ids); ++row) {
      if (is_in_tree(tree, data.dependence_ids[row])) rows.push_back(row);
    }
    tree_offsets.push_back(length(rows));
  }
  std::vector<ExtraTreesBuilder<float, int>> builders(settings.tree_count);
  runtime.parallel_for(settings.tree_count, [&](Index tree, int /*worker*/) {
    NeighbourSplitCriterion criterion(data, target, settings, tree, rows.data());
    const Index row_count = tree_offsets[tree + 1] - tree_offsets[tree];
    builders[tree].grow_tree(criterion, {rows.data() + tree_offsets[tree], row_count});
  });
  ExtraTreesBuilder<float, int> forest;
  for (const auto& builder : builders) forest.append(builder);
  const ExtraTrees<float, int> trees = forest.build();
  roots_ = trees.roots;
  nodes_ = pack_nodes(trees);
  std::vector<int> leaf_offsets{0};
  leaf_offsets.insert(leaf_offsets.end(), trees.leaves.begin(), trees.leaves.end());
  leaf_offsets_ = std::move(leaf_offsets);

  const bool is_weighted = std::adjacent_find(data.weights.begin(), data.weights.end(),
                                              std::not_equal_to<>()) != data.weights.end();
  std::vector<int> slots;
  Floats weights;
  for (const int row : rows) {
    slots.push_back(data.entries[row].residual_slot | data.entries[row].response_slot << kSlotBits);
    if (is_weighted) weights.push_back(data.weights[row]);
  }
  slots_ = std::move(slots);
  weights_ = std::move(weights);
}

// A group of trees descends one level at a time and without branches, so that their cache misses
// overlap. A tree that has reached its leaf stays there.
void NeighbourForest::find_leaves(const float* features, int dependence_id) {
  constexpr Index kGroupSize = 12;  // Chosen empirically.
  std::vector<int>& indices = found_leaves_;
  indices.clear();
  for (Index tree = 0; tree < roots_.size(); ++tree) {
    if (dependence_id == kNone || !is_in_tree(tree, dependence_id)) indices.push_back(roots_[tree]);
  }
  const Index tree_count = length(indices);
  indices.resize(round_up(tree_count, kGroupSize));  // Node 0 is a root.
  const Node* nodes = nodes_.data();
  for (Index first = 0; first < tree_count; first += kGroupSize) {
    int current[kGroupSize];
#pragma GCC unroll 12
    for (Index i = 0; i < kGroupSize; ++i) current[i] = indices[first + i];
    for (int all_leaves_mask = 0; all_leaves_mask == 0;) {
      all_leaves_mask = -1;
#pragma GCC unroll 12
      for (Index i = 0; i < kGroupSize; ++i) {
        int& index = current[i];
        const Node node = nodes[index];
        const int goes_right = !(features[node.link & (kColumnLimit - 1)] < node.threshold);
        const int child = (node.link >> kColumnBits) + goes_right;
        const int leaf_mask = -static_cast<int>(node.link < 0);
        index = child ^ ((child ^ index) & leaf_mask);
        all_leaves_mask &= leaf_mask;
      }
    }
#pragma GCC unroll 12
    for (Index i = 0; i < kGroupSize; ++i)
      indices[first + i] = -1 - (nodes[current[i]].link >> kColumnBits);
  }
  indices.resize(tree_count);
}

bool NeighbourForest::add_neighbours(const float* features, int dependence_id,
                                     HistogramOutput residuals, HistogramOutput responses) {
  find_leaves(features, dependence_id);
  const int* offsets = leaf_offsets_.data();
  const int* slots = slots_.data();
  const float* weights = weights_.empty() ? nullptr : weights_.data();
  double leaf_count = 0;
  for (const int leaf : found_leaves_) {
    __builtin_prefetch(slots + offsets[leaf]);
    leaf_count += offsets[leaf + 1] > offsets[leaf] ? 1 : 0;
  }
  for (const int leaf : found_leaves_) {
    const int begin = offsets[leaf];
    const int end = offsets[leaf + 1];
    if (begin == end) continue;
    const double leaf_weight =
        weights != nullptr ? std::accumulate(weights + begin, weights + end, 0.0) : end - begin;
    const double normaliser = 1 / (leaf_weight * leaf_count);
    const double residual_factor = residuals.mass * normaliser;
    const double response_factor = responses.mass * normaliser;
    for (int i = begin; i < end; ++i) {
      const double weight = weights != nullptr ? weights[i] : 1;
      residuals.histogram[slots[i] & kSlotMask] += residual_factor * weight;
      responses.histogram[slots[i] >> kSlotBits] += response_factor * weight;
    }
  }
  return leaf_count > 0;
}

void NeighbourForest::serialize(Archive& archive) {
  archive.field("roots", roots_);
  archive.field("nodes", nodes_);
  archive.field("leaf_offsets", leaf_offsets_);
  archive.field("slots", slots_);
  archive.field("weights", weights_);
}

}  // namespace metatrees
