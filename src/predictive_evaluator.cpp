#include "predictive_evaluator.h"

namespace metatrees {
namespace {

// Views a matrix of two columns that has all the one-based `rows`. NULL gives an empty view.
MatrixView read_row_pairs(SEXP matrix, Span<const int> rows) {
  if (Rf_isNull(matrix) != 0) return {};
  const MatrixView pairs = read_matrix(matrix);
  check_integrity(pairs.cols == 2);
  for (const int row : rows) check_integrity(row >= 1 && row <= pairs.rows);
  return pairs;
}

}  // namespace

PredictiveEvaluator::PredictiveEvaluator(SEXP source, SEXP rows, SEXP runtime_options,
                                         bool needs_only_means)
    : view_rows_(view_vector<int>(rows)),
      predictor_rows_(view_rows_.begin(), view_rows_.end()),
      runtime_(read_runtime(runtime_options)),
      workers_(runtime_.get_thread_count()) {
  SEXP view = get_field(source, "view");
  verify_checksum(view);
  const Span<const int> row_map = view_vector<int>(view, "rows");
  if (row_map.size > 0) {
    for (int& row : predictor_rows_) {
      check_integrity(row >= 1 && row <= row_map.size);
      row = row_map[row - 1];
    }
  }

  transform_.kind = read_transform(read_field<std::string>(view, "transform"));
  // A meta-tree without a noise model has leaves that the user specified, and keeps their tails.
  const auto kind = read_field<std::string>(view, "kind");
  transform_.finite_moments =
      kind == "metaforest" ||
      (kind == "metatree" && Rf_isNull(get_field(get_field(source, "model"), "noise")) == 0);

  trial_counts_ = view_vector<double>(view, "trials");
  if (trial_counts_.size > 1) {
    for (const int row : view_rows_) check_integrity(row >= 1 && row <= trial_counts_.size);
  }
  affine_maps_ = read_row_pairs(get_field(view, "affine_maps"), view_rows_);
  lattices_ = read_row_pairs(get_field(view, "lattices"), predictor_rows_);
  for (const int outcome : view_vector<int>(view, "selected_outcomes"))
    selected_outcomes_.push_back(outcome - 1);
  if (!selected_outcomes_.empty())
    conditioning_values_ = read_matrix(get_field(view, "conditioning_values"));
  // The mean of a transformed response depends on the whole distribution.
  make_predictor_ = read_predictor_factory(source, predictor_rows_,
                                           needs_only_means && transform_.kind == Transform::kNone);

  outcome_bounds_ = read_outcome_bounds(view);
  if (outcome_bounds_.empty()) return;
  for (const int outcome : selected_outcomes_) selected_bounds_.push_back(outcome_bounds_[outcome]);
  if (selected_outcomes_.empty()) selected_bounds_ = outcome_bounds_;
  if (read_field<bool>(view, "mean")) {
    List observation_view(Rf_shallow_duplicate(view));
    observation_view["mean"] = false;
    const List observation_source =
        List::create(_["model"] = get_field(source, "model"), _["view"] = observation_view);
    make_observation_predictor_ = read_predictor_factory(observation_source, predictor_rows_);
  }
}

void PredictiveEvaluator::for_each_mixture(Index first_index, Index count,
                                           const Callback& callback) {
  constexpr Index kMinBlocksPerThread = 4;  // Balances the load of the threads when rows are few.
  if (count == 0) return;
  const Index block_size = std::clamp<Index>(count / (kMinBlocksPerThread * length(workers_)), 1,
                                             get_predictor(workers_[0]).get_max_block_size());
  const auto evaluate_block = [&](Index begin, Index end, int thread_index) {
    Worker& worker = workers_[thread_index];
    predict_block(first_index + begin, first_index + end, worker);
    for (Index i = begin; i < end; ++i) {
      runtime_.check_cancelled();
      worker.index = first_index + i;
      callback(worker.index, apply_view(worker.index, worker.block_mixtures[i - begin], worker),
               worker);
    }
  };
  if (count == 1 && has_short_callback_) return evaluate_block(0, 1, 0);
  parallel_for_blocks(runtime_, count, block_size, evaluate_block);
}

Distribution& PredictiveEvaluator::get_distribution(const Mixture& mixture, Worker& worker) const {
  Distribution* distribution = &get_base_distribution(mixture, worker);
  const Index stored_row = predictor_rows_[worker.index] - 1;
  if (lattices_.rows > 0 && lattices_(stored_row, 1) > 0) {
    const Lattice lattice{lattices_(stored_row, 0), lattices_(stored_row, 1)};
    worker.rounded_distribution.set_base(*distribution, mixture, lattice);
    distribution = &worker.rounded_distribution;
  }
  if (affine_maps_.rows == 0) return *distribution;
  const Index view_row = view_rows_[worker.index] - 1;
  const AffineMap map{affine_maps_(view_row, 0), affine_maps_(view_row, 1)};
  worker.affine_distribution.set_base(*distribution, map);
  return worker.affine_distribution;
}

Distribution& PredictiveEvaluator::get_base_distribution(const Mixture& mixture,
                                                         Worker& worker) const {
  if (!worker.distribution || worker.distribution_family != mixture.family) {
    worker.distribution = make_distribution(mixture.family, transform_);
    worker.distribution_family = mixture.family;
  }
  worker.distribution->set_mixture(mixture);
  return *worker.distribution;
}

MultivariateStudentMixture& PredictiveEvaluator::get_joint_distribution(const Mixture& mixture,
                                                                        Worker& worker) const {
  if (!worker.joint_distribution) {
    worker.joint_distribution = selected_bounds_.empty()
                                    ? std::make_unique<MultivariateStudentMixture>()
                                    : std::make_unique<ReflectedStudentMixture>(selected_bounds_);
  }
  worker.joint_distribution->set_mixture(mixture);
  return *worker.joint_distribution;
}

Predictor& PredictiveEvaluator::get_predictor(Worker& worker) const {
  if (!worker.predictor) worker.predictor = make_predictor_();
  return *worker.predictor;
}

void PredictiveEvaluator::predict_block(Index begin, Index end, Worker& worker) const {
  worker.block_rows.clear();
  for (Index i = begin; i < end; ++i) worker.block_rows.push_back(predictor_rows_[i] - 1);
  worker.block_mixtures.resize(end - begin);
  for (Mixture& mixture : worker.block_mixtures) mixture.clear();
  get_predictor(worker).predict_mixtures(worker.block_rows, worker.block_mixtures);
  if (!outcome_bounds_.empty()) constrain_block(worker);
}

// Reflection moves the mean of an observation, so the distribution of that mean is recentred on it.
void PredictiveEvaluator::constrain_block(Worker& worker) const {
  for (Mixture& mixture : worker.block_mixtures) constrain_components(outcome_bounds_, mixture);
  if (!make_observation_predictor_) return;
  if (!worker.observation_predictor) worker.observation_predictor = make_observation_predictor_();
  worker.observation_mixtures.assign(worker.block_rows.size(), Mixture());
  worker.observation_predictor->predict_mixtures(worker.block_rows, worker.observation_mixtures);
  for (Index i = 0; i < length(worker.block_rows); ++i) {
    runtime_.check_cancelled();
    Mixture& observation = worker.observation_mixtures[i];
    constrain_components(outcome_bounds_, observation);
    match_reflected_means(outcome_bounds_, observation, worker.block_mixtures[i]);
  }
}

void PredictiveEvaluator::select_outcomes(const Mixture& joint, const Doubles& known_values,
                                          Mixture& out) const {
  if (outcome_bounds_.empty()) {
    condition_mixture(joint, selected_outcomes_, known_values, out);
    return;
  }
  Mixture latent;
  condition_reflected_mixture(joint, outcome_bounds_, selected_outcomes_, known_values, latent);
  if (selected_outcomes_.size() == 1) {
    reflect_marginal(latent, 0, selected_bounds_[0], out);
  } else {
    out = std::move(latent);
  }
}

const Mixture& PredictiveEvaluator::apply_view(Index index, const Mixture& predicted,
                                               Worker& worker) const {
  const Index view_row = view_rows_[index] - 1;
  Mixture& derived = worker.derived_mixture;
  derived.clear();
  if (!selected_outcomes_.empty()) {
    const Index row = conditioning_values_.rows == 1 ? 0 : view_row;
    Doubles known_values(conditioning_values_.cols);
    for (Index j = 0; j < length(known_values); ++j) known_values[j] = conditioning_values_(row, j);
    select_outcomes(predicted, known_values, derived);
  }
  if (has_trial_counts()) {
    // The components are beta distributions of the success probability.
    const double trial_count = get_trial_count(index);
    for (Index c = 0; c < predicted.size(); ++c) {
      derived.add_component(ComponentFamily::kBetaBinomial,
                            {predicted[c][0], predicted[c][1], trial_count}, predicted.weights[c]);
    }
  }
  return derived.size() > 0 ? derived : predicted;
}

}  // namespace metatrees
