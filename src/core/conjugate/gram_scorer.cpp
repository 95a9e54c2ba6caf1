#include "conjugate/gram_scorer.h"

#include "common/dense.h"

namespace metatrees {
namespace {

// Pivots are at least 1, so below this sum of squares they keep about seven significant digits.
constexpr double kMaxSumOfSquares = 1e9;

// The statistics are the total weight, padding, and the packed matrix Z'Z. The outcomes are the
// first columns of Z, and so are eliminated last.
class GramScorer : public EvidenceScorer {
 public:
  GramScorer(GaussianUpdate update, const PackedRows& records)
      : update_(std::move(update)),
        column_count_(update_.get_regressor_count() + update_.get_outcome_count()),
        whitened_rows_(records.whitened),
        scratch_(get_packed_gram_size(column_count_)),
        pivots_(column_count_) {
    for (auto row = whitened_rows_.begin(); row != whitened_rows_.end(); row += records.width) {
      std::rotate(row, row + update_.get_regressor_count(), row + column_count_);
    }
  }

  Index get_statistics_size() const override { return kGramOffset + length(scratch_); }

  void add_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    add_signed_rows(records, rows, 1, statistics);
  }
  void remove_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    add_signed_rows(records, rows, -1, statistics);
  }
  void merge_statistics(double* statistics, const double* other, double sign) override {
    add_scaled(statistics, other, sign, get_statistics_size());
  }

  double compute_log_evidence(const double* statistics) override {
    compute_gram_pivots(statistics + kGramOffset, column_count_, scratch_.data(), pivots_.data());
    const Index outcome_count = update_.get_outcome_count();
    LogProduct scale_ratio;
    for (Index j = 0; j < outcome_count; ++j) scale_ratio.multiply_by(pivots_[j]);
    LogProduct precision_ratio;
    for (Index j = outcome_count; j < column_count_; ++j) precision_ratio.multiply_by(pivots_[j]);
    return update_.compute_log_evidence(statistics[0], precision_ratio.compute_log(),
                                        scale_ratio.compute_log());
  }

 private:
  static constexpr Index kGramOffset = kDoublePadding;

  void add_signed_rows(const PackedRows& records, RowIndices rows, double sign,
                       double* statistics) {
    double total_weight = 0;
    for (const int row : rows) total_weight += records.weight[row];
    statistics[0] += sign * total_weight;
    add_to_gram(whitened_rows_.data(), rows, records.width, sign, statistics + kGramOffset);
  }

  GaussianUpdate update_;
  Index column_count_;
  Doubles whitened_rows_;
  Doubles scratch_;
  Doubles pivots_;
};

}  // namespace

std::unique_ptr<EvidenceScorer> make_gram_scorer(const GaussianUpdate& update,
                                                 const PackedRows& records) {
  const Doubles& whitened = records.whitened;
  if (whitened.empty()) return nullptr;
  const double sum_of_squares = dot(whitened.data(), whitened.data(), length(whitened));
  if (!(sum_of_squares < kMaxSumOfSquares)) return nullptr;
  return std::make_unique<GramScorer>(update, records);
}

}  // namespace metatrees
