// Sufficient statistics and log evidence of the nodes in a depth-first traversal. A parent merges
// its children's statistics, so each row is read once. A node with at most
// PackedRows::max_small_sample_size rows needs no statistics, and is passed as a null pointer.
#ifndef METATREES_TREE_NODE_STATISTICS_H
#define METATREES_TREE_NODE_STATISTICS_H
#include <deque>

#include "conjugate/family.h"

namespace metatrees {

class NodeStatistics {
 public:
  NodeStatistics(const ConjugateFamily& family, const PackedRows& records)
      : family_(family.clone()), records_(records) {}

  ConjugateFamily& get_family() { return *family_; }

  // Zeroes and returns the statistics buffer of the node at `depth`.
  double* reset_statistics(int depth) {
    while (length(buffers_) <= depth) buffers_.emplace_back(family_->get_statistics_size());
    std::fill(buffers_[depth].begin(), buffers_[depth].end(), 0.0);
    return buffers_[depth].data();
  }
  double* reset_statistics_unless_small(int depth, RowIndices rows) {
    return rows.size <= records_.max_small_sample_size ? nullptr : reset_statistics(depth);
  }

  void add_rows(RowIndices rows, double* statistics) {
    if (statistics != nullptr) family_->add_rows(records_, rows, statistics);
  }
  void merge_into_parent(const double* statistics, RowIndices rows, double* parent_statistics) {
    if (statistics == nullptr) {
      add_rows(rows, parent_statistics);
    } else if (parent_statistics != nullptr) {
      family_->merge_statistics(parent_statistics, statistics, 1);
    }
  }

  double compute_log_evidence(const double* statistics, RowIndices rows) {
    if (rows.size == 0) return 0;
    if (statistics != nullptr) return family_->compute_log_evidence(statistics);
    if (rows.size > 1) return family_->compute_small_sample_log_evidence(records_, rows);
    if (single_row_log_evidence_.empty()) {
      single_row_log_evidence_.assign(records_.weight.size(), kNaN);
    }
    double& cached = single_row_log_evidence_[rows[0]];
    if (std::isnan(cached)) cached = family_->compute_small_sample_log_evidence(records_, rows);
    return cached;
  }

  // For a node outside any traversal. Overwrites the buffer at depth 0.
  double compute_log_evidence(RowIndices rows) {
    double* statistics = reset_statistics_unless_small(0, rows);
    add_rows(rows, statistics);
    return compute_log_evidence(statistics, rows);
  }

  // The total log evidence of both children of a split. The larger child's statistics are
  // `parent_statistics` minus the smaller child's. Overwrites the buffers at depths 0 and 1.
  double compute_children_log_evidence(RowIndices left_rows, RowIndices right_rows,
                                       const double* parent_statistics) {
    const bool is_left_larger = left_rows.size > right_rows.size;
    const RowIndices smaller_rows = is_left_larger ? right_rows : left_rows;
    const RowIndices larger_rows = is_left_larger ? left_rows : right_rows;
    if (larger_rows.size < kMinRowsForSubtraction) {
      return compute_log_evidence(smaller_rows) + compute_log_evidence(larger_rows);
    }
    double* smaller_statistics = reset_statistics(0);
    double* larger_statistics = reset_statistics(1);
    add_rows(smaller_rows, smaller_statistics);
    std::copy_n(parent_statistics, family_->get_statistics_size(), larger_statistics);
    family_->merge_statistics(larger_statistics, smaller_statistics, -1);
    return compute_log_evidence(smaller_statistics, smaller_rows) +
           compute_log_evidence(larger_statistics, larger_rows);
  }

 private:
  // A child with fewer rows is summed directly. Chosen empirically.
  static constexpr Index kMinRowsForSubtraction = 32;

  std::unique_ptr<ConjugateFamily> family_;
  const PackedRows& records_;
  std::deque<Doubles> buffers_;      // One per depth.
  Doubles single_row_log_evidence_;  // A cache by row; NaN until computed.
};

}  // namespace metatrees
#endif
