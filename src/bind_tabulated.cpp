// R bindings for distributions that are given as data: samples, densities and stored mixtures.
#include "convert.h"
#include "distributions/discretisation.h"
#include "distributions/tabulated.h"

using namespace metatrees;

// The highest-density region of each row of the matrix `values`, which holds draws if `grid` is
// empty, and otherwise a density on `grid`.
// [[Rcpp::export(rng = false)]]
SEXP compute_tabulated_regions_cpp(SEXP values, const std::vector<double>& grid, double level,
                                   SEXP runtime_options) {
  constexpr Index kValuesPerBlock = 10000;
  const MatrixView matrix = read_matrix(values);
  std::vector<Region> regions(matrix.rows);
  Runtime runtime = read_runtime(runtime_options);
  const Index block_size = 1 + kValuesPerBlock / matrix.cols;
  parallel_for_blocks(runtime, matrix.rows, block_size, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      Doubles row(matrix.cols);
      for (Index j = 0; j < matrix.cols; ++j) row[j] = matrix(i, j);
      regions[i] = grid.empty() ? find_region_from_draws(std::move(row), level, runtime)
                                : find_region_from_grid(grid, row, level);
    }
  });
  return write_regions(regions);
}

// The highest-density region of the vectorised R function `density` on [lower, upper].
// [[Rcpp::export(rng = false)]]
SEXP compute_function_region_cpp(SEXP density, double lower, double upper, double level) {
  const Rcpp::Function r_density(density);
  const auto evaluate_density = [&](const Doubles& y) {
    return Rcpp::as<Doubles>(r_density(to_r(y)));
  };
  double integral = 0;
  const Region region = find_region_from_function(evaluate_density, lower, upper, level, integral);
  return List::create(_["intervals"] = write_regions({region}), _["integral"] = integral);
}

// Applies discretise_to_support() to each of the stored `mixtures`.
// [[Rcpp::export(rng = false)]]
SEXP discretize_mixtures_cpp(SEXP mixtures, const std::vector<double>& support_points,
                             double unseen_value_probability) {
  StoredMixtures stored(mixtures);
  std::vector<Mixture> discretised(stored.size());
  for (Index row = 0; row < stored.size(); ++row) {
    Mixture continuous;
    stored.predict_mixture(row, continuous);
    discretise_to_support(continuous, support_points, unseen_value_probability, discretised[row]);
  }
  return write_mixtures(discretised);
}
