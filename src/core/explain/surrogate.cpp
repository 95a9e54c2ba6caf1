#include "explain/surrogate.h"

#include <numeric>

#include "common/dense.h"

namespace metatrees {
namespace {

// Hyperparameters of the additive model, all chosen empirically.
constexpr Index kMainEffectKnots = 32;
constexpr Index kInteractionKnots = 8;
constexpr Index kFactorKnotMultiplier = 4;  // A factor may have this many times more knots.
constexpr Index kMaxInteractionColumns = 14;
constexpr int kBackfittingSweeps = 8;
constexpr int kMainEffectAdmissionSweeps = 5;  // Main effects may enter in this many first sweeps.
constexpr std::array<int, 2> kInteractionAdmissionSweeps = {2, 4};
// A term enters if its gain per occupied table cell exceeds this multiple of the residual variance.
constexpr double kAdmissionPenalty = 1.5;

}  // namespace

Surrogate::Surrogate(const Background& background) : background_(background), trees_(background) {}

// Values outside the knots are clamped to them; NaN maps to the first knot.
Surrogate::GridPosition Surrogate::Grid::locate_value(double value) const {
  if (knots.size() == 1 || !(value > knots.front())) return {};
  if (value >= knots.back()) return {static_cast<int>(knots.size()) - 1, 0};
  const auto upper = knots.begin() + count_less_equal(knots, value);
  const auto lower = upper - 1;
  return {static_cast<int>(lower - knots.begin()), (value - *lower) / (*upper - *lower)};
}

// Knots are the background's distinct values if there are few, and otherwise its quantiles.
int Surrogate::add_grid(int column, Index max_knots, const Doubles& rows) {
  const MatrixView& x = background_.x;
  Grid grid;
  grid.column = column;
  Doubles sorted_values(x.column(column), x.column(column) + x.rows);
  std::sort(sorted_values.begin(), sorted_values.end());
  std::unique_copy(sorted_values.begin(), sorted_values.end(), std::back_inserter(grid.knots));
  const bool is_factor = background_.level_counts[column] > 0;
  const Index max_distinct_values = is_factor ? max_knots * kFactorKnotMultiplier : max_knots;
  if (max_knots == 1 || length(grid.knots) > max_distinct_values) {
    grid.knots.clear();
    for (Index k = 0; k < max_knots; ++k) {
      grid.knots.push_back(sorted_values[k * (x.rows - 1) / std::max<Index>(max_knots - 1, 1)]);
    }
    grid.knots.erase(std::unique(grid.knots.begin(), grid.knots.end()), grid.knots.end());
  }
  for (Index cell = column; cell < length(rows); cell += x.cols) {
    grid.training_positions.push_back(grid.locate_value(rows[cell]));
  }
  grid.background_weights.resize(grid.knots.size() + 1);
  for (Index i = 0; i < x.rows; ++i) {
    const GridPosition position = grid.locate_value(x(i, column));
    grid.background_weights[position.knot] += background_.weights[i] * (1 - position.fraction);
    grid.background_weights[position.knot + 1] += background_.weights[i] * position.fraction;
  }
  grids_.push_back(std::move(grid));
  return static_cast<int>(grids_.size()) - 1;
}

// Tables are padded with one row and one column, which the last knots index with weight 0.
Surrogate::Stencil Surrogate::make_stencil(const Term& term, GridPosition first,
                                           GridPosition second) const {
  const Index width = length(grids_[term.second_grid].background_weights);
  const Index cell = first.knot * width + second.knot;
  return {{{cell, (1 - first.fraction) * (1 - second.fraction)},
           {cell + 1, (1 - first.fraction) * second.fraction},
           {cell + width, first.fraction * (1 - second.fraction)},
           {cell + width + 1, first.fraction * second.fraction}}};
}

double Surrogate::interpolate_term(const Term& term, GridPosition first,
                                   GridPosition second) const {
  double value = 0;
  for (const auto& [cell, weight] : make_stencil(term, first, second)) {
    value += weight * term.table[cell];
  }
  return value;
}

// Adds to each table cell the shrunken, interpolation-weighted mean of `residuals`, and updates
// them. Does nothing unless the total gain exceeds `min_gain_per_cell` per occupied cell.
void Surrogate::update_term(Term& term, Doubles& residuals, double min_gain_per_cell) const {
  const Grid& first = grids_[term.first_grid];
  const Grid& second = grids_[term.second_grid];
  const Index cell_count = length(first.background_weights) * length(second.background_weights);
  Term increment(term.first_grid, term.second_grid);
  increment.table.resize(cell_count);
  Doubles cell_weights(cell_count);
  for (Index i = 0; i < length(residuals); ++i) {
    for (const auto& [cell, weight] :
         make_stencil(term, first.training_positions[i], second.training_positions[i])) {
      increment.table[cell] += weight * residuals[i];
      cell_weights[cell] += weight;
    }
  }
  double gain = 0;
  for (Index cell = 0; cell < cell_count; ++cell) {
    increment.table[cell] /= cell_weights[cell] + 1;
    gain += square(increment.table[cell]) * cell_weights[cell] -
            min_gain_per_cell * std::min(cell_weights[cell], 1.0);
  }
  if (gain <= 0) return;
  term.table.resize(cell_count);
  for (Index cell = 0; cell < cell_count; ++cell) term.table[cell] += increment.table[cell];
  for (Index i = 0; i < length(residuals); ++i) {
    residuals[i] -=
        interpolate_term(increment, first.training_positions[i], second.training_positions[i]);
  }
}

// Updates the terms that are in the model. If `admit_terms`, the others may enter.
void Surrogate::run_backfitting_sweep(std::vector<Term>& terms, Doubles& residuals,
                                      bool admit_terms) const {
  const auto row_count = static_cast<double>(residuals.size());
  for (Term& term : terms) {
    if (!term.table.empty()) {
      update_term(term, residuals, 0);
    } else if (admit_terms) {
      const double sum_of_squares = dot(residuals.data(), residuals.data(), length(residuals));
      update_term(term, residuals, kAdmissionPenalty * sum_of_squares / row_count);
    }
  }
}

void Surrogate::compute_background_means(Term& term) const {
  const Grid& first = grids_[term.first_grid];
  const Grid& second = grids_[term.second_grid];
  const Index height = length(first.background_weights);
  const Index width = length(second.background_weights);
  term.first_partial_dependence.resize(height);
  term.second_partial_dependence.resize(width);
  for (Index j = 0; j < height; ++j) {
    for (Index k = 0; k < width; ++k) {
      const double value = term.table[j * width + k];
      term.first_partial_dependence[j] += value * second.background_weights[k];
      term.second_partial_dependence[k] += value * first.background_weights[j];
    }
  }
  const MatrixView& x = background_.x;
  for (Index i = 0; i < x.rows; ++i) {
    const double value = interpolate_term(term, first.locate_value(x(i, first.column)),
                                          second.locate_value(x(i, second.column)));
    term.background_mean += background_.weights[i] * value;
  }
}

void Surrogate::fit(const Doubles& rows, Doubles targets, const std::vector<int>& columns) {
  const double target_mean =
      std::accumulate(targets.begin(), targets.end(), 0.0) / static_cast<double>(targets.size());
  for (double& target : targets) target -= target_mean;

  add_grid(0, 1, rows);  // kConstantGrid.
  std::vector<Term> main_effects;
  std::vector<Term> interactions;
  std::vector<int> interaction_grids;
  for (const int column : columns) {
    main_effects.emplace_back(add_grid(column, kMainEffectKnots, rows), kConstantGrid);
    if (length(interaction_grids) == kMaxInteractionColumns) continue;
    const int grid = add_grid(column, kInteractionKnots, rows);
    for (const int other_grid : interaction_grids) interactions.emplace_back(other_grid, grid);
    interaction_grids.push_back(grid);
  }

  Doubles residuals = targets;
  for (int sweep = 0; sweep < kBackfittingSweeps; ++sweep) {
    const bool admit_interactions =
        sweep == kInteractionAdmissionSweeps[0] || sweep == kInteractionAdmissionSweeps[1];
    run_backfitting_sweep(main_effects, residuals, sweep < kMainEffectAdmissionSweeps);
    run_backfitting_sweep(interactions, residuals, admit_interactions);
  }
  for (std::vector<Term>* candidates : {&main_effects, &interactions}) {
    for (Term& term : *candidates) {
      if (term.table.empty()) continue;
      compute_background_means(term);
      grids_[term.first_grid].is_used = true;
      grids_[term.second_grid].is_used = true;
      terms_.push_back(std::move(term));
    }
  }
  for (Grid& grid : grids_) grid.training_positions = {};
  trees_.fit(rows, targets, std::move(residuals), columns);
}

double Surrogate::predict(const double* row) const {
  double prediction = trees_.predict(row);
  std::vector<GridPosition> positions(grids_.size());
  for (Index k = 0; k < length(grids_); ++k) {
    if (grids_[k].is_used) positions[k] = grids_[k].locate_value(row[grids_[k].column]);
  }
  for (const Term& term : terms_) {
    prediction += interpolate_term(term, positions[term.first_grid], positions[term.second_grid]);
  }
  return prediction;
}

// A term is a two-player game. Its Shapley values sum to v({1, 2}) - v({}), and differ by
// v({1}) - v({2}), the difference of the two partial dependences.
void Surrogate::add_shapley_values(const double* row, double* shapley_values) const {
  trees_.add_shapley_values(row, shapley_values);
  const auto interpolate = [](const Doubles& knot_values, GridPosition position) {
    const double lower_value = knot_values[position.knot];
    return lower_value + position.fraction * (knot_values[position.knot + 1] - lower_value);
  };
  for (const Term& term : terms_) {
    const Grid& first = grids_[term.first_grid];
    const Grid& second = grids_[term.second_grid];
    const GridPosition first_position = first.locate_value(row[first.column]);
    const GridPosition second_position = second.locate_value(row[second.column]);
    const double sum =
        interpolate_term(term, first_position, second_position) - term.background_mean;
    const double difference =
        term.second_grid == kConstantGrid
            ? sum
            : interpolate(term.first_partial_dependence, first_position) -
                  interpolate(term.second_partial_dependence, second_position);
    shapley_values[background_.feature_group[first.column]] += (sum + difference) / 2;
    shapley_values[background_.feature_group[second.column]] += (sum - difference) / 2;
  }
}

}  // namespace metatrees
