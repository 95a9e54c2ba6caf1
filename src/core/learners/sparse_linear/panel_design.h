// The design matrix of the sparse linear learner.
#ifndef METATREES_LEARNERS_SPARSE_LINEAR_PANEL_DESIGN_H
#define METATREES_LEARNERS_SPARSE_LINEAR_PANEL_DESIGN_H
#include "learners/linear_model.h"
#include "learners/panel_matrix.h"

namespace metatrees {

// The centred design matrix of some rows, as consecutive row-major panels of kPanelWidth columns.
// The columns of features that may not be used are zero.
class PanelDesign {
 public:
  PanelDesign(const Dataset& data, const LinearModelLayout& layout, Span<const int> rows)
      : row_count_(rows.size),
        column_count_(round_up(layout.get_intercept_index(), kPanelWidth)),
        column_means_(column_count_ + 1),
        values_(row_count_ * column_count_) {
    double total_weight = 0;
    for (const int row : rows) total_weight += data.get_weight(row);
    for (const int row : rows)
      layout.add_design_row(data.get_scaled_row(row),
                            static_cast<float>(data.get_weight(row) / total_weight),
                            column_means_.data());

    Floats active_mask = layout.make_active_mask(data);
    active_column_count_ = std::count(active_mask.begin(), active_mask.end(), 1.0F);
    active_mask.resize(column_count_);
    Floats design_row;
    for (Index i = 0; i < row_count_; ++i) {
      design_row.assign(column_count_ + 1, 0);
      layout.add_design_row(data.get_scaled_row(rows[i]), 1, design_row.data());
      for (Index first = 0; first < column_count_; first += kPanelWidth) {
        float* panel_row = &values_[first * row_count_ + i * kPanelWidth];
        for (Index j = first; j < first + kPanelWidth; ++j)
          panel_row[j - first] = active_mask[j] * (design_row[j] - column_means_[j]);
      }
    }
    is_active_.assign(active_mask.begin(), active_mask.end());
  }

  Index get_column_count() const { return column_count_; }
  Index get_active_column_count() const { return active_column_count_; }
  bool is_active(Index column) const { return is_active_[column] != 0; }
  float get_column_mean(Index column) const { return column_means_[column]; }
  // Its entries are kPanelWidth apart.
  const float* get_column(Index column) const {
    return &values_[column / kPanelWidth * kPanelWidth * row_count_ + column % kPanelWidth];
  }

 private:
  Index row_count_;
  Index column_count_;
  Index active_column_count_ = 0;
  std::vector<char> is_active_;
  Floats column_means_;
  Floats values_;
};

}  // namespace metatrees
#endif
