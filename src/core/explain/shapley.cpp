#include "explain/shapley.h"

#include <numeric>
#include <optional>

#include "common/random.h"

namespace metatrees {
namespace {

// Fixed keys of the random streams, so that a row gets the same values in every call.
constexpr uint64_t kPermutationKey = 1;
constexpr uint64_t kPilotKey = 2;
constexpr uint64_t kHybridRowKey = 3;

// Budgets and sample sizes, all chosen empirically.
constexpr Index kValuesPerBlock = 1 << 13;  // SHAP values that are sampled together.
constexpr int kPilotPermutations = 48;
constexpr int kMinPermutations = 6;
constexpr int kMaxPermutationsPerRound = 128;
constexpr int kMaxPermutations = 4096;
// The weight of the pilot variance in a row's variance estimate, in permutations.
constexpr double kPilotPriorWeight = 3;
// A group with no effect in the pilot is dropped only if it was evaluated at least this often.
constexpr double kMinPilotEvaluations = kPilotPermutations / 4.0;
constexpr double kEvaluationBudgetPerRow = 340;
constexpr double kToleranceGrowthFactor = 1.05;
// Coalitions are enumerated regardless of the tolerance if that takes at most this many predictions
// per row. The limit on groups keeps the shift that counts them from overflowing.
constexpr int kMaxEnumerationPredictions = 400;
constexpr Index kMaxEnumerationGroups = 9;
// A larger background is predicted by submodels.
constexpr Index kMaxFullModelBackgroundRows = 2000;
constexpr Index kSurrogateRowsPerGroup = 400;
constexpr Index kMinSurrogateRows = 1000;
constexpr Index kMaxSurrogateRows = 4000;
constexpr Index kSurrogateRefitMultiplier = 3;

// Term `index` of the golden-ratio low-discrepancy sequence on (0, 1).
double get_quasi_random(Index index) {
  constexpr double kInverseGoldenRatio = 0.6180339887498949;
  return std::fmod(0.5 + static_cast<double>(index) * kInverseGoldenRatio, 1);
}

Doubles copy_row(MatrixView x, Index i) {
  Doubles row(x.cols);
  for (Index j = 0; j < x.cols; ++j) row[j] = x(i, j);
  return row;
}

Doubles predict_background(BlackBoxModel model, MatrixView x) {
  if (x.rows <= kMaxFullModelBackgroundRows) model.submodel_count = 0;
  return predict_round_robin(model, x.rows, [&](Index i) { return copy_row(x, i); });
}

// Running statistics of one feature group's sampled marginal contributions.
struct ContributionStats {
  double sample_count = 0;
  // The samples in which the group's columns changed. The others are exactly 0 without evaluation.
  double evaluation_count = 0;
  double sum = 0;
  double sum_of_squares = 0;
  bool is_active = true;  // False once the standard error is within the tolerance.

  double mean() const { return sum / sample_count; }
  double compute_centred_sum_of_squares() const {
    return std::max(sum_of_squares - sum * mean(), 0.0);
  }
};

// A row at one end of a permutation path, with the model's prediction minus the surrogate's.
struct PathEndpoint {
  Doubles row;
  double residual;
};

// A marginal contribution that is the difference of two outputs of a PredictionQueue.
struct PendingContribution {
  ContributionStats* stats;
  Index index_before;
  Index index_after;
};

void accumulate_contributions(PredictionQueue& queue,
                              const std::vector<PendingContribution>& pending) {
  const Doubles& outputs = queue.collect_outputs();
  for (const PendingContribution& entry : pending) {
    const double contribution = outputs[entry.index_after] - outputs[entry.index_before];
    entry.stats->evaluation_count += 1;
    entry.stats->sum += contribution;
    entry.stats->sum_of_squares += square(contribution);
  }
}

class ShapleyEstimator {
 public:
  ShapleyEstimator(const BlackBoxModel& model, const Background& background);
  double get_baseline() const { return baseline_; }
  // Adds the exact SHAP values of `row` to `values`.
  void enumerate_coalitions(const Doubles& row, double* values) const;
  // Fits the surrogate and returns the target standard error. Must precede sample_rows().
  double prepare_sampling(ToleranceRange tolerance);
  // Writes the estimates for rows [begin, end) of `rows` to `result`.
  void sample_rows(MatrixView rows, Index begin, Index end, double tolerance,
                   ShapleyValues& result) const;

 private:
  Index get_group_count() const { return background_.group_count; }
  // Inverse-CDF sampling in order of prediction, so that evenly spread `u` give a stratified
  // sample.
  int select_background_row(double u) const {
    return prediction_order_[Random::find_category(cumulative_weights_, u)];
  }
  PathEndpoint make_endpoint(Doubles row, double prediction) const {
    const double residual = prediction - surrogate_->predict(row.data());
    return {std::move(row), residual};
  }
  PathEndpoint make_background_endpoint(double u) const {
    const int row = select_background_row(u);
    return make_endpoint(copy_row(background_.x, row), background_predictions_[row]);
  }
  void copy_group(int group, const Doubles& source, Doubles& destination) const {
    for (const int j : group_columns_[group]) destination[j] = source[j];
  }
  std::vector<int> draw_permutation(uint64_t key, int index) const;
  void enqueue_path(PathEndpoint start, const PathEndpoint& end,
                    const std::vector<int>& permutation, ContributionStats* stats,
                    PredictionQueue& queue, std::vector<PendingContribution>& pending) const;
  std::vector<ContributionStats> run_pilot(const BlackBoxModel& model) const;
  std::vector<int> rank_columns(const std::vector<ContributionStats>& pilot_stats) const;
  Doubles draw_hybrid_row(Index index) const;
  double estimate_evaluations_per_row(double tolerance) const;
  std::vector<ContributionStats> sample_until_converged(const std::vector<PathEndpoint>& endpoints,
                                                        double tolerance,
                                                        double* standard_errors) const;

  const BlackBoxModel& model_;
  Background background_;
  std::vector<std::vector<int>> group_columns_;
  Doubles background_predictions_;
  std::vector<int> prediction_order_;  // Background rows by increasing prediction.
  Doubles cumulative_weights_;         // Of the background rows, in that order.
  double baseline_ = 0;
  std::optional<Surrogate> surrogate_;
  Doubles pilot_variances_;  // Of one sampled contribution to the residual, per group.
};

ShapleyEstimator::ShapleyEstimator(const BlackBoxModel& model, const Background& background)
    : model_(model),
      background_(background),
      group_columns_(background.group_count),
      background_predictions_(predict_background(model, background.x)),
      prediction_order_(make_index_sequence(background.x.rows)) {
  for (int j = 0; j < background.x.cols; ++j) {
    group_columns_[background.feature_group[j]].push_back(j);
  }
  std::stable_sort(prediction_order_.begin(), prediction_order_.end(), [&](int left, int right) {
    return background_predictions_[left] < background_predictions_[right];
  });
  double cumulative_weight = 0;
  for (const int row : prediction_order_) {
    cumulative_weight += background.weights[row];
    cumulative_weights_.push_back(cumulative_weight);
    baseline_ += background.weights[row] * background_predictions_[row];
  }
}

void ShapleyEstimator::enumerate_coalitions(const Doubles& row, double* values) const {
  const Index group_count = get_group_count();
  const Index background_count = background_.x.rows;
  const Index coalition_count = Index{1} << group_count;
  const Index batch_size = std::max<Index>(1, kMaxBatchCells / background_count / length(row));
  Doubles coalition_values(coalition_count);
  for (Index begin = 0; begin < coalition_count; begin += batch_size) {
    PredictionQueue queue(model_);
    const Index end = std::min(coalition_count, begin + batch_size);
    for (Index coalition = begin; coalition < end; ++coalition) {
      for (Index i = 0; i < background_count; ++i) {
        Doubles hybrid_row = copy_row(background_.x, i);
        for (int group = 0; group < group_count; ++group) {
          if (is_in_coalition(coalition, group)) copy_group(group, row, hybrid_row);
        }
        queue.add_row(hybrid_row);
      }
    }
    const Doubles& predictions = queue.collect_outputs();
    for (Index k = 0; k < length(predictions); ++k) {
      coalition_values[begin + k / background_count] +=
          background_.weights[k % background_count] * predictions[k];
    }
  }
  add_exact_shapley_values(coalition_values, group_count, values);
}

// Antithetic sampling: a permutation with an odd `index` is the reverse of the one before it.
std::vector<int> ShapleyEstimator::draw_permutation(uint64_t key, int index) const {
  std::vector<int> permutation = make_index_sequence(get_group_count());
  Random(key, index / 2).shuffle(permutation, get_group_count());
  if (index % 2 == 1) std::reverse(permutation.begin(), permutation.end());
  return permutation;
}

// Replaces the groups of `start` by those of `end` in the order of `permutation`, and enqueues the
// rows before and after each replacement of an active group. `stats` has one element per group.
void ShapleyEstimator::enqueue_path(PathEndpoint start, const PathEndpoint& end,
                                    const std::vector<int>& permutation, ContributionStats* stats,
                                    PredictionQueue& queue,
                                    std::vector<PendingContribution>& pending) const {
  constexpr Index kNotEnqueued = -1;
  Doubles& row = start.row;
  const auto is_changed = [&](int j) { return row[j] != end.row[j]; };
  std::vector<int> changed_groups;
  for (const int group : permutation) {
    if (stats[group].is_active) stats[group].sample_count += 1;
    if (std::any_of(group_columns_[group].begin(), group_columns_[group].end(), is_changed)) {
      changed_groups.push_back(group);
    }
  }
  // The endpoints' residuals come from the full model, so a submodel has to predict them again.
  const bool reuse_endpoints = model_.submodel_count == 0;
  Index row_index = reuse_endpoints ? queue.add_known_output(start.residual) : kNotEnqueued;
  for (const int group : changed_groups) {
    if (!stats[group].is_active) {
      copy_group(group, end.row, row);
      row_index = kNotEnqueued;
      continue;
    }
    const Index index_before = row_index == kNotEnqueued ? queue.add_row(row) : row_index;
    copy_group(group, end.row, row);
    const bool is_known = reuse_endpoints && group == changed_groups.back();
    row_index = is_known ? queue.add_known_output(end.residual) : queue.add_row(row);
    pending.push_back({stats + group, index_before, row_index});
  }
}

// Samples each group's contribution to the surrogate's residual, on paths between background rows.
std::vector<ContributionStats> ShapleyEstimator::run_pilot(const BlackBoxModel& model) const {
  std::vector<ContributionStats> stats(get_group_count());
  for_each_submodel(model, [&](int submodel, int first, int stride) {
    std::vector<PendingContribution> pending;
    PredictionQueue queue(model, submodel, &*surrogate_);
    for (int k = first; k < kPilotPermutations; k += stride) {
      Random random(kPilotKey, kPilotPermutations + k);
      const PathEndpoint end = make_background_endpoint(random.uniform());
      PathEndpoint start = make_background_endpoint((k + 0.5) / kPilotPermutations);
      enqueue_path(std::move(start), end, draw_permutation(kPilotKey, k), stats.data(), queue,
                   pending);
    }
    accumulate_contributions(queue, pending);
  });
  return stats;
}

// Returns the columns that may affect the model, in decreasing order of importance.
std::vector<int> ShapleyEstimator::rank_columns(
    const std::vector<ContributionStats>& pilot_stats) const {
  const auto get_importance = [&](int column) {
    return pilot_stats[background_.feature_group[column]].sum_of_squares;
  };
  std::vector<int> columns;
  for (int j = 0; j < background_.x.cols; ++j) {
    const double evaluation_count = pilot_stats[background_.feature_group[j]].evaluation_count;
    if (get_importance(j) > 0 || evaluation_count < kMinPilotEvaluations) columns.push_back(j);
  }
  std::stable_sort(columns.begin(), columns.end(), [&](int left, int right) {
    return get_importance(left) > get_importance(right);
  });
  return columns;
}

// A training row for the surrogate, distributed as a point on a path between two background rows.
Doubles ShapleyEstimator::draw_hybrid_row(Index index) const {
  Random random(kHybridRowKey, index);
  Doubles row = copy_row(background_.x, select_background_row(get_quasi_random(index)));
  const Doubles donor_row = copy_row(background_.x, select_background_row(random.uniform()));
  const double replacement_probability = random.uniform();
  for (int group = 0; group < get_group_count(); ++group) {
    if (random.uniform() < replacement_probability) copy_group(group, donor_row, row);
  }
  return row;
}

// The expected model evaluations that one row needs beyond its first kMinPermutations permutations.
double ShapleyEstimator::estimate_evaluations_per_row(double tolerance) const {
  double evaluations = 0;
  for (const double variance : pilot_variances_) {
    evaluations += std::max(variance / square(tolerance) - kMinPermutations, 0.0);
  }
  return evaluations;
}

// Uses only the background, so the estimate for a row does not depend on the other explained rows.
double ShapleyEstimator::prepare_sampling(ToleranceRange tolerance) {
  // Every pilot run sends the same sequence of batches, so the first run's predictions are reused.
  std::vector<Doubles> cached_batches;
  Index batch_index = 0;
  BlackBoxModel cached_model = model_;
  cached_model.predict = [&](const Doubles& rows, int submodel) {
    if (batch_index == length(cached_batches)) {
      cached_batches.push_back(model_.predict(rows, submodel));
    }
    batch_index += 1;
    return cached_batches[batch_index - 1];
  };
  surrogate_.emplace(background_);  // Predicts 0 until it is fitted.
  const std::vector<int> columns = rank_columns(run_pilot(cached_model));

  Doubles training_rows;
  Doubles targets;
  const Index column_count = background_.x.cols;
  // Extends the training set to `row_count` rows, refits, and repeats the pilot run.
  const auto fit_surrogate = [&](Index row_count) {
    const Index old_count = length(targets);
    training_rows.resize(row_count * column_count);
    const Doubles new_targets = predict_round_robin(model_, row_count - old_count, [&](Index i) {
      Doubles row = draw_hybrid_row(old_count + i);
      std::copy(row.begin(), row.end(), &training_rows[(old_count + i) * column_count]);
      return row;
    });
    targets.insert(targets.end(), new_targets.begin(), new_targets.end());
    surrogate_.emplace(background_);
    surrogate_->fit(training_rows, targets, columns);
    batch_index = 0;
    pilot_variances_.clear();
    // Both endpoints of a pilot path are random, but only one is when a row is explained.
    for (const ContributionStats& stats : run_pilot(cached_model)) {
      pilot_variances_.push_back(stats.sum_of_squares / stats.sample_count / 2);
    }
  };
  const Index row_count =
      std::clamp(kSurrogateRowsPerGroup * get_group_count(), kMinSurrogateRows, kMaxSurrogateRows);
  fit_surrogate(row_count);
  if (estimate_evaluations_per_row(tolerance.max) > kEvaluationBudgetPerRow / 2) {
    fit_surrogate(kSurrogateRefitMultiplier * row_count);
  }

  double target = tolerance.min;
  while (target < tolerance.max && estimate_evaluations_per_row(target) > kEvaluationBudgetPerRow) {
    target *= kToleranceGrowthFactor;
  }
  return std::min(target, tolerance.max);
}

// Samples permutations in rounds of growing size, until every standard error is within `tolerance`.
// The result and `standard_errors` are row-major: `endpoints` by feature groups.
std::vector<ContributionStats> ShapleyEstimator::sample_until_converged(
    const std::vector<PathEndpoint>& endpoints, double tolerance, double* standard_errors) const {
  const Index group_count = get_group_count();
  std::vector<ContributionStats> all_stats(length(endpoints) * group_count);
  std::vector<int> active_rows = make_index_sequence(length(endpoints));
  int round_begin = 0;
  while (!active_rows.empty() && round_begin < kMaxPermutations) {
    // A round adds about half as many permutations again, in whole antithetic pairs.
    const int round_end =
        round_begin + std::clamp(round_begin / 4 * 2, kMinPermutations, kMaxPermutationsPerRound);
    for_each_submodel(model_, [&](int submodel, int first, int stride) {
      PredictionQueue queue(model_, submodel, &*surrogate_);
      std::vector<PendingContribution> pending;
      for (int k = round_begin; k < round_end; ++k) {
        if (k % stride != first) continue;
        const PathEndpoint start = make_background_endpoint(get_quasi_random(k));
        const std::vector<int> permutation = draw_permutation(kPermutationKey, k);
        for (const int i : active_rows) {
          enqueue_path(start, endpoints[i], permutation, &all_stats[i * group_count], queue,
                       pending);
        }
      }
      accumulate_contributions(queue, pending);
    });
    round_begin = round_end;

    active_rows.clear();
    for (int i = 0; i < length(endpoints); ++i) {
      bool is_row_active = false;
      for (Index group = 0; group < group_count; ++group) {
        ContributionStats& stats = all_stats[i * group_count + group];
        const double variance =
            (stats.compute_centred_sum_of_squares() + kPilotPriorWeight * pilot_variances_[group]) /
            (stats.sample_count - 1 + kPilotPriorWeight);
        const double standard_error = std::sqrt(variance / stats.sample_count);
        standard_errors[i * group_count + group] = standard_error;
        stats.is_active = standard_error > tolerance;
        is_row_active = is_row_active || stats.is_active;
      }
      if (is_row_active) active_rows.push_back(i);
    }
  }
  return all_stats;
}

void ShapleyEstimator::sample_rows(MatrixView rows, Index begin, Index end, double tolerance,
                                   ShapleyValues& result) const {
  const Index group_count = get_group_count();
  PredictionQueue queue(model_);
  for (Index i = begin; i < end; ++i) queue.add_row(copy_row(rows, i));
  const Doubles& predictions = queue.collect_outputs();
  std::vector<PathEndpoint> endpoints;
  for (Index i = begin; i < end; ++i) {
    endpoints.push_back(make_endpoint(copy_row(rows, i), predictions[i - begin]));
  }
  const std::vector<ContributionStats> stats =
      sample_until_converged(endpoints, tolerance, &result.standard_errors[begin * group_count]);

  for (Index i = 0; i < end - begin; ++i) {
    double* values = &result.values[(begin + i) * group_count];
    const double* errors = &result.standard_errors[(begin + i) * group_count];
    for (Index j = 0; j < group_count; ++j) values[j] = stats[i * group_count + j].mean();
    surrogate_->add_shapley_values(endpoints[i].row.data(), values);
    // The weighted least-squares projection onto the efficiency constraint (values sum to the
    // prediction minus the baseline) divides the discrepancy in proportion to the variances.
    const double discrepancy =
        predictions[i] - baseline_ - std::accumulate(values, values + group_count, 0.0);
    const double total_variance = std::inner_product(errors, errors + group_count, errors, 0.0);
    for (Index j = 0; j < group_count; ++j) {
      values[j] += total_variance > 0 ? discrepancy * (square(errors[j]) / total_variance)
                                      : discrepancy / group_count;
    }
  }
}

}  // namespace

ShapleyValues compute_shapley_values(const BlackBoxModel& model, const Background& background,
                                     MatrixView rows, ToleranceRange tolerance) {
  ShapleyEstimator estimator(model, background);
  const Index group_count = background.group_count;
  ShapleyValues result;
  result.values.resize(rows.rows * group_count);
  result.standard_errors.resize(rows.rows * group_count);
  result.baseline = estimator.get_baseline();
  if (group_count == 0 || rows.rows == 0) return result;

  const bool is_enumeration_cheap =
      group_count <= kMaxEnumerationGroups &&
      (background.x.rows << group_count) <= kMaxEnumerationPredictions;
  if (tolerance.max == 0 || is_enumeration_cheap) {
    for (Index i = 0; i < rows.rows; ++i) {
      estimator.enumerate_coalitions(copy_row(rows, i), &result.values[i * group_count]);
    }
    return result;
  }
  const double target_error = estimator.prepare_sampling(tolerance);
  const Index block_size = 1 + kValuesPerBlock / group_count;
  for (Index begin = 0; begin < rows.rows; begin += block_size) {
    const Index end = std::min(rows.rows, begin + block_size);
    estimator.sample_rows(rows, begin, end, target_error, result);
  }
  return result;
}

}  // namespace metatrees
