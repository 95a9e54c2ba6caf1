// R bindings that evaluate predictive distributions. `source`, `rows` and `runtime_options` are the
// arguments of PredictiveEvaluator, and results have one row per element of `rows`.
#include "distributions/discrete.h"
#include "distributions/survival.h"
#include "distributions/transformed.h"
#include "predictive_evaluator.h"

using namespace metatrees;

namespace {

enum class Query {
  kMean,
  kVariance,
  kLogDensity,
  kCdf,
  kLogSurvival,
  kProbabilityMass,
  kRestrictedMean,
  kQuantile,
  kCrps,
  kClassProbability,
  kDraw,
  kRegion
};

Query read_query(const std::string& name) {
  return look_up_name<Query>(name, {{"mean", Query::kMean},
                                    {"variance", Query::kVariance},
                                    {"log_density", Query::kLogDensity},
                                    {"cdf", Query::kCdf},
                                    {"log_survival", Query::kLogSurvival},
                                    {"mass", Query::kProbabilityMass},
                                    {"restricted_mean", Query::kRestrictedMean},
                                    {"quantile", Query::kQuantile},
                                    {"crps", Query::kCrps},
                                    {"probability", Query::kClassProbability},
                                    {"draw", Query::kDraw},
                                    {"region", Query::kRegion}});
}

double evaluate_query(Distribution& distribution, Query query, double argument, Random& random) {
  if (std::isnan(argument)) return argument;  // Preserves the difference between NA and NaN.
  switch (query) {
    case Query::kMean:
      return distribution.mean();
    case Query::kVariance:
      return distribution.variance();
    case Query::kLogDensity:
      return distribution.log_density(argument);
    case Query::kCdf:
      return distribution.cdf(argument);
    case Query::kLogSurvival:
      return distribution.log_survival(argument);
    case Query::kRestrictedMean:
      return compute_restricted_mean(distribution, argument);
    case Query::kProbabilityMass:
      return distribution.probability_mass(argument);
    case Query::kQuantile:
      return distribution.quantile(argument);
    case Query::kCrps:
      return distribution.crps(argument);
    default:
      return distribution.draw(random);
  }
}

Doubles evaluate_joint_query(MultivariateStudentMixture& distribution, Query query,
                             const Doubles& argument, Random& random) {
  if (query == Query::kMean) return distribution.mean();
  if (query == Query::kVariance) return distribution.covariance();
  if (query == Query::kLogDensity) return {distribution.log_density(argument.data())};
  if (query == Query::kRegion) {
    const MultivariateStudentMixture::Contour contour = distribution.find_region(argument[0]);
    return {contour.log_density_threshold, contour.volume, contour.radius};
  }
  const Index component = distribution.select_component(random.uniform());
  Doubles y(distribution.get_dimension());
  distribution.draw_from_component(component, random, y.data());
  return y;
}

bool is_in_interval(double y, const Interval& interval) {
  return (y > interval.lower && y < interval.upper) || is_nearly_equal(y, interval.lower) ||
         is_nearly_equal(y, interval.upper);
}

}  // namespace

// Column j of the result is query_names[j] evaluated at column j of the matrix `arguments`, whose
// rows and columns are recycled if there is only one. For the query "probability", column j is the
// probability of class j. Row i draws from the random stream streams[i].
// [[Rcpp::export(rng = false)]]
SEXP evaluate_predictive_cpp(SEXP source, SEXP rows, const std::vector<std::string>& query_names,
                             SEXP arguments, double seed, SEXP streams, SEXP runtime_options) {
  std::vector<Query> queries(query_names.size());
  std::transform(query_names.begin(), query_names.end(), queries.begin(), read_query);
  const bool needs_only_means = queries == std::vector{Query::kMean};
  PredictiveEvaluator evaluator(source, rows, runtime_options, needs_only_means);
  constexpr Index kMaxShortQueryCount = 8;
  if (length(queries) <= kMaxShortQueryCount) evaluator.expect_short_callback();
  const Span<const int> stream_indices = view_vector<int>(streams);
  const MatrixView argument_matrix = read_matrix(arguments);
  Rcpp::NumericMatrix results = allocate_matrix(evaluator.size(), length(queries));
  double* out = results.begin();
  evaluator.for_each_mixture([&](Index i, const Mixture& mixture, auto& worker) {
    Distribution& distribution = evaluator.get_distribution(mixture, worker);
    Random random(read_seed(seed), stream_indices.size > 0 ? stream_indices[i] : 0);
    Doubles class_probabilities;
    if (queries[0] == Query::kClassProbability)
      class_probabilities = compute_class_probabilities(mixture);
    for (Index j = 0; j < length(queries); ++j) {
      evaluator.get_runtime().check_cancelled();
      const double argument =
          argument_matrix(argument_matrix.rows == 1 ? 0 : i, argument_matrix.cols == 1 ? 0 : j);
      double& result = out[i + j * evaluator.size()];
      if (j < length(class_probabilities)) {
        result = class_probabilities[j];
      } else {
        result = evaluate_query(distribution, queries[j], argument, random);
      }
    }
  });
  return results;
}

// The same for several outcomes: one query evaluated at `query_count` vector arguments, each giving
// `result_size` numbers. In both `arguments` and the result, column k + j * query_count holds
// coordinate j of evaluation k.
// [[Rcpp::export(rng = false)]]
SEXP evaluate_joint_predictive_cpp(SEXP source, SEXP rows, const std::string& query_name,
                                   SEXP arguments, int query_count, int result_size, double seed,
                                   SEXP streams, SEXP runtime_options) {
  PredictiveEvaluator evaluator(source, rows, runtime_options);
  const Query query = read_query(query_name);
  const Span<const int> stream_indices = view_vector<int>(streams);
  const MatrixView argument_matrix = read_matrix(arguments);
  Rcpp::NumericMatrix results =
      allocate_matrix(evaluator.size(), static_cast<Index>(query_count) * result_size);
  double* out = results.begin();
  evaluator.for_each_mixture([&](Index i, const Mixture& mixture, auto& worker) {
    MultivariateStudentMixture& distribution = evaluator.get_joint_distribution(mixture, worker);
    Random random(read_seed(seed), stream_indices.size > 0 ? stream_indices[i] : 0);
    const Index argument_row = argument_matrix.rows == 1 ? 0 : i;
    const Index argument_size = argument_matrix.cols / query_count;
    Doubles argument(std::max(distribution.get_dimension(), argument_size));
    for (Index k = 0; k < query_count; ++k) {
      evaluator.get_runtime().check_cancelled();
      for (Index j = 0; j < argument_size; ++j)
        argument[j] = argument_matrix(argument_row, k + j * query_count);
      const Doubles values = evaluate_joint_query(distribution, query, argument, random);
      for (Index j = 0; j < std::min<Index>(result_size, length(values)); ++j)
        out[i + (k + j * query_count) * evaluator.size()] = values[j];
    }
  });
  return results;
}

// The highest-density regions with probability `level`.
// [[Rcpp::export(rng = false)]]
SEXP compute_regions_cpp(SEXP source, SEXP rows, double level, SEXP runtime_options) {
  PredictiveEvaluator evaluator(source, rows, runtime_options);
  std::vector<Region> regions(evaluator.size());
  evaluator.for_each_mixture([&](Index i, const Mixture& mixture, auto& worker) {
    regions[i] = evaluator.get_distribution(mixture, worker).find_region(level);
  });
  return write_regions(regions);
}

// All scores of each row at its `observed` response, predicting each mixture once. `pit` is the
// mid-point probability integral transform. `covered`, `length` and `interval_count` describe the
// highest-density region with probability `level`.
// [[Rcpp::export(rng = false)]]
SEXP compute_scores_cpp(SEXP source, SEXP rows, SEXP observed, double level, SEXP runtime_options) {
  PredictiveEvaluator evaluator(source, rows, runtime_options);
  const Span<const double> y = view_vector<double>(observed);
  check_integrity(y.size == evaluator.size());
  Doubles log_density(y.size, NA_REAL);
  Doubles crps(y.size, NA_REAL);
  Doubles pit(y.size, NA_REAL);
  Doubles covered(y.size, NA_REAL);
  Doubles total_length(y.size);
  Doubles interval_count(y.size);
  evaluator.for_each_mixture([&](Index i, const Mixture& mixture, auto& worker) {
    Distribution& distribution = evaluator.get_distribution(mixture, worker);
    bool is_covered = false;
    for (const Interval& interval : distribution.find_region(level)) {
      total_length[i] += interval.upper - interval.lower;
      ++interval_count[i];
      is_covered = is_covered || is_in_interval(y[i], interval);
    }
    if (std::isnan(y[i])) return;
    covered[i] = is_covered;
    log_density[i] = distribution.log_density(y[i]);
    crps[i] = distribution.crps(y[i]);
    pit[i] = distribution.cdf(y[i]) - distribution.probability_mass(y[i]) / 2;
  });
  return List::create(_["log_density"] = to_r(log_density), _["crps"] = to_r(crps),
                      _["pit"] = to_r(pit), _["covered"] = to_r(covered),
                      _["length"] = to_r(total_length), _["interval_count"] = to_r(interval_count));
}

// The columns row, value, mass and is_discrete, with one element per point mass.
// [[Rcpp::export(rng = false)]]
SEXP get_point_masses_cpp(SEXP source, SEXP rows, SEXP runtime_options) {
  PredictiveEvaluator evaluator(source, rows, runtime_options);
  std::vector<std::vector<PointMass>> points_by_row(evaluator.size());
  std::vector<int> is_row_discrete(evaluator.size());
  evaluator.for_each_mixture([&](Index i, const Mixture& mixture, auto& worker) {
    const Span<const PointMass> points =
        evaluator.get_distribution(mixture, worker).get_point_masses();
    points_by_row[i].assign(points.begin(), points.end());
    is_row_discrete[i] = static_cast<int>(mixture.has_discrete_support || mixture.size() == 0);
  });
  std::vector<int> row_numbers;
  Doubles values;
  Doubles masses;
  std::vector<int> is_discrete;
  for (int i = 0; i < length(points_by_row); ++i) {
    for (const PointMass& point : points_by_row[i]) {
      row_numbers.push_back(i + 1);
      values.push_back(point.value);
      masses.push_back(point.mass);
      is_discrete.push_back(is_row_discrete[i]);
    }
  }
  return List::create(_["row"] = to_r(row_numbers), _["value"] = to_r(values),
                      _["mass"] = to_r(masses), _["is_discrete"] = to_r(is_discrete));
}

// [[Rcpp::export(rng = false)]]
SEXP invert_transform_cpp(std::vector<double> values, const std::string& transform_name) {
  const Transform transform{read_transform(transform_name)};
  for (double& value : values) value = invert_transform_exactly(transform, value);
  return to_r(values);
}
