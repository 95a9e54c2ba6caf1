// A surrogate model with exact, cheap SHAP values. It is the control variate of the sampler in
// shapley.h, which then has to estimate only the SHAP values of the surrogate's residual.
#ifndef METATREES_EXPLAIN_SURROGATE_H
#define METATREES_EXPLAIN_SURROGATE_H
#include <array>

#include "explain/oblivious_tree_surrogate.h"

namespace metatrees {

// An additive model of piecewise-linear main effects and bilinear pairwise interactions, fitted by
// backfitting, plus boosted oblivious trees on its residuals.
class Surrogate {
 public:
  explicit Surrogate(const Background& background);

  // Fits `targets` on the row-major matrix `rows`. `columns` lists the candidate columns in
  // decreasing order of importance.
  void fit(const Doubles& rows, Doubles targets, const std::vector<int>& columns);
  double predict(const double* row) const;
  // Adds one value per feature group to `shapley_values`.
  void add_shapley_values(const double* row, double* shapley_values) const;

 private:
  struct GridPosition {
    int knot = 0;
    double fraction = 0;  // Of the distance from `knot` to the next knot.
  };

  // The interpolation grid of one column.
  struct Grid {
    int column = 0;
    bool is_used = false;  // By a term of the fitted model.
    Doubles knots;
    std::vector<GridPosition> training_positions;  // One per training row, during fit() only.
    Doubles background_weights;                    // One per knot, and one of padding.
    GridPosition locate_value(double value) const;
  };

  // A lookup table over two grids. A main effect's second grid is kConstantGrid.
  struct Term {
    Term(int first, int second) : first_grid(first), second_grid(second) {}
    int first_grid;
    int second_grid;
    Doubles table;  // Row-major; empty until the term enters the model.
    // Means of the term over the background: with one column fixed at each knot, and overall.
    Doubles first_partial_dependence;
    Doubles second_partial_dependence;
    double background_mean = 0;
  };

  // The table indices and weights of a bilinear interpolation.
  using Stencil = std::array<std::pair<Index, double>, 4>;
  static constexpr int kConstantGrid = 0;  // The index of the grid with a single knot.

  // Returns the index of the new grid.
  int add_grid(int column, Index max_knots, const Doubles& rows);
  Stencil make_stencil(const Term& term, GridPosition first, GridPosition second) const;
  double interpolate_term(const Term& term, GridPosition first, GridPosition second) const;
  void update_term(Term& term, Doubles& residuals, double min_gain_per_cell) const;
  void run_backfitting_sweep(std::vector<Term>& terms, Doubles& residuals, bool admit_terms) const;
  void compute_background_means(Term& term) const;

  Background background_;
  std::vector<Grid> grids_;
  std::vector<Term> terms_;
  ObliviousTreeSurrogate trees_;
};

}  // namespace metatrees
#endif
