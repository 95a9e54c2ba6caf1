#include "likelihoods/count_tail.h"

#include "common/optimise.h"
#include "common/special.h"

namespace metatrees {
namespace {

// All but the first bound the cost.
struct CountTailOptions {
  double max_probability = 0.1;  // More rows are a second mode, which the bulk's dispersion covers.
  // A row is a candidate if its count has less than this upper tail probability under a geometric
  // distribution with the expected count as its mean. The fit reads only a sample of the others.
  double candidate_probability = 0.01;
  Index max_other_row_count = 2000;
  double initial_step = 1;
  int bulk_evaluations = 50;
  int mixture_evaluations = 200;
};
constexpr CountTailOptions kCountTail;

struct CountObservation {
  double count;
  double expected_count;
  double exposure;
  double weight;
};

double compute_geometric_log_probability(double count, double mean) {
  return -count * std::log1p(1 / mean) - std::log1p(mean);
}

// The log probability of at least the row's count, under a geometric distribution.
double compute_log_exceedance(const CountObservation& row) {
  return -row.count * std::log1p(1 / row.expected_count);
}

struct CountMixture {
  // Two unconstrained parameters give the bulk alone, and four give the mixture.
  explicit CountMixture(const Doubles& parameters)
      : bulk_multiplier(std::exp(parameters[0])), bulk_shape(1 / (1 + square(parameters[1]))) {
    if (parameters.size() == 2) return;
    tail_probability = kCountTail.max_probability * logistic(parameters[2]);
    tail_rate = std::exp(parameters[3]);
  }

  double compute_log_tail_term(const CountObservation& row) const {
    return std::log(tail_probability) +
           compute_geometric_log_probability(row.count, tail_rate * row.exposure);
  }
  double compute_log_probability(const CountObservation& row) const {
    const double mean = bulk_multiplier * row.expected_count;
    double bulk = std::log1p(-tail_probability) - bulk_shape * std::log1p(mean / bulk_shape);
    if (row.count > 0) {
      bulk += log_rising_factorial(bulk_shape, row.count) - log_gamma(row.count + 1) -
              row.count * std::log1p(bulk_shape / mean);
    }
    return tail_probability > 0 ? log_sum_exp(bulk, compute_log_tail_term(row)) : bulk;
  }

  double bulk_multiplier;
  double bulk_shape;
  double tail_probability = 0;
  double tail_rate = 0;
};

// Every candidate, and a systematic sample of the other rows with weights to match.
std::vector<CountObservation> sample_observations(const std::vector<CountObservation>& rows) {
  const Index stride = (length(rows) - 1) / kCountTail.max_other_row_count + 1;
  std::vector<CountObservation> sample;
  for (Index i = 0; i < length(rows); ++i) {
    if (compute_log_exceedance(rows[i]) < std::log(kCountTail.candidate_probability)) {
      sample.push_back(rows[i]);
    } else if (i % stride == 0) {
      sample.push_back(rows[i]);
      sample.back().weight *= static_cast<double>(stride);
    }
  }
  return sample;
}

std::optional<CountMixture> select_count_mixture(const std::vector<CountObservation>& rows,
                                                 double total_weight) {
  // The search starts from the counts that would not be expected once among the rows.
  double extreme_weight = 0;
  double extreme_events = 0;
  double extreme_exposure = 0;
  for (const CountObservation& row : rows) {
    if (compute_log_exceedance(row) >= -std::log1p(total_weight)) continue;
    extreme_weight += row.weight;
    extreme_events += row.weight * row.count;
    extreme_exposure += row.weight * row.exposure;
  }
  if (extreme_weight == 0) return {};

  const std::vector<CountObservation> sample = sample_observations(rows);
  const auto compute_loss = [&](const Doubles& parameters) {
    const CountMixture mixture(parameters);
    double loss = 0;
    for (const CountObservation& row : sample)
      loss -= row.weight * mixture.compute_log_probability(row);
    return loss;
  };
  const Doubles bulk = minimise_nelder_mead(compute_loss, {0, 0}, kCountTail.initial_step,
                                            kCountTail.bulk_evaluations);
  const double initial_fraction =
      extreme_weight / (extreme_weight + kCountTail.max_probability * total_weight);
  const Doubles mixture = minimise_nelder_mead(
      compute_loss, {0, 0, logit(initial_fraction), std::log(extreme_events / extreme_exposure)},
      kCountTail.initial_step, kCountTail.mixture_evaluations);
  // The penalty for two more parameters.
  if (!(compute_loss(bulk) - compute_loss(mixture) > std::log(total_weight))) return {};
  return CountMixture(mixture);
}

}  // namespace

std::optional<CountTail> fit_count_tail(const Response& response, const Doubles& expected_counts) {
  std::vector<CountObservation> rows;
  for (Index row = 0; row < response.row_count; ++row) {
    rows.push_back({response.get_value(row), expected_counts[row], response.get_exposure(row),
                    response.get_weight(row)});
  }
  const std::optional<CountMixture> mixture =
      select_count_mixture(rows, response.compute_total_weight());
  if (!mixture) return {};

  CountTail tail;
  Doubles bulk_counts;
  double total_exposure = 0;
  for (const CountObservation& row : rows) {
    const double responsibility =
        std::exp(mixture->compute_log_tail_term(row) - mixture->compute_log_probability(row));
    const double excess =
        responsibility * std::max(row.count - mixture->bulk_multiplier * row.expected_count, 0.0);
    tail.responsibilities.push_back(responsibility);
    bulk_counts.push_back(row.count - excess);
    tail.row_count += row.weight * responsibility;
    tail.excess_rate += row.weight * excess;
    total_exposure += row.weight * row.exposure;
  }
  if (!(tail.excess_rate > 0)) return {};
  tail.excess_rate /= total_exposure;
  tail.bulk = response;
  tail.bulk.values = std::move(bulk_counts);
  return tail;
}

}  // namespace metatrees
