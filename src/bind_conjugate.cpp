// Bindings for stand-alone conjugate models, and for the multivariate Student t and inverse-Wishart
// distributions. A `statistics` argument may be NULL, which represents no rows.
#include "common/dense.h"
#include "conjugate/inverse_wishart.h"
#include "conjugate/ordinal.h"
#include "convert.h"
#include "distributions/multivariate_student.h"

using namespace metatrees;

namespace {

// Approximate operation counts that size the parallel blocks. They were chosen empirically.
constexpr Index kOperationsPerBlock = 2000000;
constexpr Index kOverheadOperationsPerItem = 20;
constexpr Index kOperationsPerDrawnValue = 20;
constexpr Index kVectorisedSpeedup = 8;
constexpr Index kWishartEntriesPerBlock = 20000;
// Limits the memory for per-block statistics.
constexpr Index kMaxStatisticsBlockCount = 64;

// Returns a number of items that takes about kOperationsPerBlock, and that the kernels' block size
// divides.
Index choose_items_per_block(Index operations_per_item) {
  const Index item_count =
      1 + kOperationsPerBlock / (operations_per_item + kOverheadOperationsPerItem);
  return round_up(item_count, kPointBlockSize);
}

Doubles read_statistics(SEXP statistics, const ConjugateFamily& family) {
  if (Rf_isNull(statistics) != 0) return Doubles(family.get_statistics_size());
  const Span<const double> values = view_vector<double>(statistics);
  check_integrity(values.size == family.get_statistics_size());
  return {values.begin(), values.end()};
}

}  // namespace

// The sufficient statistics of `rows`. The blocks, and so the result, do not depend on the thread
// count.
// [[Rcpp::export(rng = false)]]
SEXP compute_statistics_cpp(SEXP family_spec, SEXP rows, SEXP runtime_options) {
  const auto family = read_family(family_spec);
  const Observations data = read_observations(rows);
  const Index row_count = data.y.rows;
  const Index statistics_size = family->get_statistics_size();
  const Index rows_per_check = choose_items_per_block(statistics_size);
  const Index block_size = std::max(rows_per_check, row_count / kMaxStatisticsBlockCount + 1);
  std::vector<Doubles> block_statistics((row_count + block_size - 1) / block_size);
  Runtime runtime = read_runtime(runtime_options);
  const auto accumulate_block = [&](Index begin, Index end, int) {
    const auto local_family = family->clone();
    PackedRows scratch;
    Doubles& statistics = block_statistics[begin / block_size];
    statistics.resize(statistics_size);
    for (Index row = begin; row < end; row += rows_per_check) {
      runtime.check_cancelled();
      accumulate_range(*local_family, data, row, std::min(end, row + rows_per_check), scratch,
                       statistics.data());
    }
  };
  if (block_statistics.size() == 1) {
    accumulate_block(0, row_count, 0);
  } else {
    parallel_for_blocks(runtime, row_count, block_size, accumulate_block);
  }
  Doubles total(statistics_size);
  for (const Doubles& statistics : block_statistics) {
    family->merge_statistics(total.data(), statistics.data(), 1);
  }
  return to_r(total);
}

// `statistics` are those of the first `start` rows. Returns them as a matrix column, followed by
// the statistics of the first `end` rows for each value of `ends`.
// [[Rcpp::export(rng = false)]]
SEXP compute_running_statistics_cpp(SEXP family_spec, SEXP rows, SEXP statistics, int start,
                                    const std::vector<int>& ends) {
  const auto family = read_family(family_spec);
  const Observations data = read_observations(rows);
  check_integrity(start >= 0);
  for (const int end : ends) check_integrity(end >= start && end <= data.y.rows);
  const Doubles initial_statistics = read_statistics(statistics, *family);
  Rcpp::NumericMatrix result = allocate_matrix(family->get_statistics_size(), length(ends) + 1);
  std::copy(initial_statistics.begin(), initial_statistics.end(), result.begin());
  compute_cumulative_statistics(*family, data, start, ends, result.begin());
  return result;
}

// Adds or subtracts each entry of `statistics_list`, according to its entry of `signs`.
// [[Rcpp::export(rng = false)]]
SEXP merge_statistics_cpp(SEXP family_spec, SEXP statistics_list,
                          const std::vector<double>& signs) {
  const auto family = read_family(family_spec);
  const List terms(statistics_list);
  check_integrity(terms.size() == length(signs));
  Doubles total(family->get_statistics_size());
  for (Index i = 0; i < length(signs); ++i) {
    family->merge_statistics(total.data(), read_statistics(terms[i], *family).data(), signs[i]);
  }
  return to_r(total);
}

// `factors` multiply the columns of x, then those of y.
// [[Rcpp::export(rng = false)]]
SEXP rescale_statistics_cpp(SEXP family_spec, SEXP statistics, const std::vector<double>& factors) {
  const auto family = read_family(family_spec);
  Doubles rescaled = read_statistics(statistics, *family);
  family->rescale_statistics(rescaled.data(), factors);
  return to_r(rescaled);
}

// [[Rcpp::export(rng = false)]]
SEXP compute_hyperparameters_cpp(SEXP family_spec, SEXP statistics) {
  const auto family = read_family(family_spec);
  return to_r(family->compute_hyperparameters(read_statistics(statistics, *family).data()));
}

// [[Rcpp::export(rng = false)]]
double compute_log_evidence_cpp(SEXP family_spec, SEXP statistics) {
  const auto family = read_family(family_spec);
  return family->compute_log_evidence(read_statistics(statistics, *family).data());
}

// [[Rcpp::export(rng = false)]]
SEXP compute_log_base_measure_cpp(SEXP family_spec, SEXP rows) {
  const auto family = read_family(family_spec);
  const Observations data = read_observations(rows);
  Doubles terms(data.y.rows);
  for (Index i = 0; i < data.y.rows; ++i) terms[i] = family->compute_log_base_measure(data, i);
  return to_r(terms);
}

// A test hook. Returns the log posterior density of OrdinalFamily's `shift`, up to a constant, and
// its first two derivatives.
// [[Rcpp::export(rng = false)]]
SEXP evaluate_ordinal_shift_cpp(const std::vector<double>& alpha, const std::vector<double>& counts,
                                double shift) {
  check_integrity(counts.size() == alpha.size());
  const OrdinalFamily family(alpha);
  const auto derivatives = family.compute_shift_derivatives(counts.data(), shift);
  return List::create(
      _["value"] = family.compute_laplace_objective(counts.data(), shift, /*precision=*/1),
      _["gradient"] = derivatives.gradient, _["hessian"] = -derivatives.negative_hessian);
}

// Returns a row for each posterior draw, with its first `parameter_count` parameters.
// [[Rcpp::export(rng = false)]]
SEXP draw_parameters_cpp(SEXP family_spec, SEXP statistics, int draw_count, int parameter_count,
                         double seed, SEXP runtime_options) {
  const auto family = read_family(family_spec);
  check_integrity(parameter_count <= family->get_parameter_count());
  Doubles posterior(family->get_model_size());
  family->compute_posterior(read_statistics(statistics, *family).data(), posterior.data());
  Rcpp::NumericMatrix draws = allocate_matrix(draw_count, parameter_count);
  double* out = draws.begin();
  Runtime runtime = read_runtime(runtime_options);
  const Index block_size = choose_items_per_block(kOperationsPerDrawnValue * length(posterior));
  parallel_for_blocks(runtime, draw_count, block_size, [&](Index begin, Index end, int) {
    const auto local_family = family->clone();
    Doubles parameters(family->get_parameter_count());
    for (Index i = begin; i < end; ++i) {
      runtime.check_cancelled();
      Random random(read_seed(seed), i);
      local_family->draw_parameters(posterior.data(), random, parameters.data());
      for (Index j = 0; j < parameter_count; ++j) out[i + j * draw_count] = parameters[j];
    }
  });
  return draws;
}

// [[Rcpp::export(rng = false)]]
SEXP rmvstudent_cpp(int draw_count, const std::vector<double>& mean,
                    const std::vector<double>& scale, double df, double seed,
                    SEXP runtime_options) {
  const MultivariateStudent student(mean, scale, df);
  Rcpp::NumericMatrix draws = allocate_matrix(draw_count, length(mean));
  double* out = draws.begin();
  Runtime runtime = read_runtime(runtime_options);
  const Index block_size = choose_items_per_block(length(scale) / kVectorisedSpeedup);
  parallel_for_blocks(runtime, draw_count, block_size, [&](Index begin, Index end, int) {
    student.draw(read_seed(seed), begin, end, draw_count, out);
  });
  return draws;
}

// [[Rcpp::export(rng = false)]]
SEXP dmvstudent_cpp(SEXP x, const std::vector<double>& mean, const std::vector<double>& scale,
                    double df, bool is_log_scale, SEXP runtime_options) {
  const MultivariateStudent student(mean, scale, df);
  const MatrixView points = read_matrix(x);
  Rcpp::RObject densities = allocate_vector(REALSXP, points.rows);
  double* out = REAL(densities);
  Runtime runtime = read_runtime(runtime_options);
  const Index block_size = choose_items_per_block(length(scale) / kVectorisedSpeedup);
  parallel_for_blocks(runtime, points.rows, block_size, [&](Index begin, Index end, int) {
    student.density(points, begin, end, is_log_scale, out);
  });
  return densities;
}

// Returns the concatenated entries of `draw_count` matrices.
// [[Rcpp::export(rng = false)]]
SEXP rinvwishart_cpp(int draw_count, double df, SEXP scale, double seed, SEXP runtime_options) {
  const MatrixView scale_matrix = read_matrix(scale);
  const Index entry_count = scale_matrix.rows * scale_matrix.rows;
  const InverseWishart distribution(df, scale_matrix.data, scale_matrix.rows);
  Rcpp::RObject draws = allocate_vector(REALSXP, draw_count * entry_count);
  double* out = REAL(draws);
  Runtime runtime = read_runtime(runtime_options);
  const Index block_size = choose_items_per_block(kOperationsPerDrawnValue * entry_count);
  parallel_for_blocks(runtime, draw_count, block_size, [&](Index begin, Index end, int) {
    InverseWishart local_distribution = distribution;
    Doubles cholesky_factor(entry_count);
    for (Index i = begin; i < end; ++i) {
      runtime.check_cancelled();
      Random random(read_seed(seed), i);
      local_distribution.draw(random, out + i * entry_count, cholesky_factor.data());
    }
  });
  return draws;
}

// Returns the log density of each of the concatenated matrices in `x`.
// [[Rcpp::export(rng = false)]]
SEXP dinvwishart_cpp(SEXP x, double df, SEXP scale, SEXP runtime_options) {
  const MatrixView scale_matrix = read_matrix(scale);
  const Span<const double> matrices = view_vector<double>(x);
  const Index entry_count = scale_matrix.rows * scale_matrix.rows;
  const InverseWishart distribution(df, scale_matrix.data, scale_matrix.rows);
  Doubles log_densities(matrices.size / entry_count);
  Runtime runtime = read_runtime(runtime_options);
  const Index block_size = 1 + kWishartEntriesPerBlock / entry_count;
  parallel_for_blocks(runtime, length(log_densities), block_size, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      log_densities[i] = distribution.log_density(&matrices[i * entry_count]);
    }
  });
  return to_r(log_densities);
}
