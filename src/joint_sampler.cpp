#include "joint_sampler.h"

#include <numeric>

#include "convert_archive.h"
#include "convert_ensemble.h"
#include "distributions/discrete.h"
#include "distributions/normal.h"
#include "distributions/transformed.h"

namespace metatrees {
namespace {

// The posterior draws that estimate the covariance of a meta-tree's means. The relative error of a
// variance is sqrt(2 / 256).
constexpr Index kPosteriorSketchSize = 256;

// The variance on the scale of the model, before any inverse transformation.
double compute_model_variance(const Mixture& mixture) {
  const std::unique_ptr<Distribution> distribution = make_distribution(mixture.family);
  distribution->set_mixture(mixture);
  return distribution->variance();
}

uint64_t hash_features(MatrixView x, Index row) {
  uint64_t key = 0;
  for (Index j = 0; j < x.cols; ++j) key = hash_number(key, x(row, j));
  return key;
}

}  // namespace

JointSampler::JointSampler(SEXP spec, Purpose purpose, SEXP runtime_options)
    : evaluator_(get_field(spec, "source"), get_field(spec, "rows"), runtime_options),
      purpose_(purpose),
      outcome_count_(read_field<int>(spec, "outcome_count")),
      field_count_(read_field<int>(spec, "field_count")) {
  SEXP model = get_field(get_field(spec, "source"), "model");
  SEXP view = get_field(get_field(spec, "source"), "view");
  is_mean_ = read_field<bool>(view, "mean");
  class_index_ = read_field<int>(view, "category") - 1;
  const auto kind = read_field<std::string>(view, "kind");
  if (kind == "conjugate") {
    read_conjugate_posterior(view);
    return;
  }
  features_ = {read_matrix(get_field(view, "x")), read_predictors(model).level_counts};
  if (kind == "metaforest") {
    read_forest(spec, view);
  } else {
    read_metatree_posterior(model, view);
  }
}

void JointSampler::read_forest(SEXP spec, SEXP view) {
  forest_ = load_from_r<ForestDependence>(get_field(spec, "dependence"));
  keys_ = read_row_keys(view);
  precisions_ = view_vector<double>(spec, "precisions");
  other_variances_ = view_vector<double>(spec, "other_variances");
  check_integrity(precisions_.size == size() && other_variances_.size == size());
}

void JointSampler::read_metatree_posterior(SEXP model, SEXP view) {
  Metatree fit = read_metatree(model);
  const Transform transform = evaluator_.get_transform();
  const bool has_modified_tail = transform.kind != Transform::kNone && transform.finite_moments;
  const bool is_widened = view_vector<double>(view, "misspecification_variance_ratio").size > 0;
  is_exact_ = fit.response_model.is_identity() && !has_modified_tail && !is_widened;
  noise_variance_ratio_ = std::max(fit.response_model.noise.variance(), 1.0);
  posterior_ = std::make_unique<MetatreeSampler>(std::move(fit), features_.x,
                                                 view_vector<double>(view, "exposure").data);
}

void JointSampler::read_conjugate_posterior(SEXP view) {
  is_exact_ = true;
  posterior_ = std::make_unique<ConjugateSampler>(read_family(get_field(view, "family")),
                                                  read_matrix(get_field(view, "statistics")).data,
                                                  read_matrix(get_field(view, "x")));
}

void JointSampler::draw_rows(Index first_index, Span<RowDraws*> rows, uint64_t seed) {
  for (RowDraws* row : rows) row->values.resize(row->draw_count * outcome_count_);
  const bool needs_mixtures = !is_exact_ || purpose_ == Purpose::kTotal;
  const int step_count = static_cast<int>(needs_mixtures) + static_cast<int>(posterior_ != nullptr);
  evaluator_.get_runtime().set_progress_weight(static_cast<double>(rows.size) /
                                               static_cast<double>(size() * step_count));
  errors_.resize(rows.size);
  if (is_exact_) {
    draw_from_posterior(first_index, rows, seed);
  } else {
    if (posterior_) sketch_posterior(first_index, rows, seed);
    prepare_fields(rows[0]->draw_count, seed);
  }
  if (!needs_mixtures) return;
  const auto process_row = [&](Index index, const Mixture& mixture, auto& worker) {
    RowDraws& row = *rows[index - first_index];
    SharedError& error = errors_[index - first_index];
    if (purpose_ == Purpose::kTotal) {
      row.summary = summarise_distribution(evaluator_.get_base_distribution(mixture, worker),
                                           mixture, evaluator_.get_transform());
    }
    if (!is_exact_) draw_from_copula(index, mixture, worker, error, seed, row);
  };
  evaluator_.for_each_mixture(first_index, rows.size, process_row);
}

std::vector<SampledRow> JointSampler::list_sampled_rows(Index first_index,
                                                        Span<RowDraws*> rows) const {
  std::vector<SampledRow> sampled_rows;
  for (Index k = 0; k < rows.size; ++k) {
    const Index predictor_row = evaluator_.get_predictor_rows()[first_index + k] - 1;
    sampled_rows.push_back({predictor_row, rows[k]->stream, rows[k]->draw_count});
  }
  return sampled_rows;
}

void JointSampler::draw_from_posterior(Index first_index, Span<RowDraws*> rows, uint64_t seed) {
  const std::vector<int>& selected_outcomes = evaluator_.get_selected_outcomes();
  const Transform transform = evaluator_.get_transform();
  const auto store_draw = [&](Index k, Index draw, LeafDraw& leaf, Random& random) {
    leaf.draw_response(class_index_, random);
    for (Index j = 0; j < outcome_count_; ++j) {
      const Index outcome = selected_outcomes.empty() ? j : selected_outcomes[j];
      double value = is_mean_ ? leaf.mean[outcome] : leaf.response[outcome];
      // With trials, the leaf draws their probability of success.
      if (evaluator_.has_trial_counts())
        value = random.binomial(evaluator_.get_trial_count(first_index + k), value);
      if (transform.kind != Transform::kNone) value = invert_transform_exactly(transform, value);
      rows[k]->values[j * rows[k]->draw_count + draw] = value;
    }
  };
  const std::vector<SampledRow> sampled_rows = list_sampled_rows(first_index, rows);
  posterior_->for_each_draw(sampled_rows, seed, evaluator_.get_runtime(), store_draw);
}

// The loadings are centred posterior draws of each row's mean, so they have its covariance. For an
// observation they are in units of the leaves' noise, which is lighter-tailed than the response's.
void JointSampler::sketch_posterior(Index first_index, Span<RowDraws*> rows, uint64_t seed) {
  std::vector<SampledRow> sampled_rows = list_sampled_rows(first_index, rows);
  for (SampledRow& row : sampled_rows) row.draw_count = kPosteriorSketchSize;
  for (SharedError& error : errors_) error.loadings.resize(kPosteriorSketchSize);
  std::vector<Doubles> noise_variances(rows.size, Doubles(kPosteriorSketchSize));
  const std::vector<int>& selected_outcomes = evaluator_.get_selected_outcomes();
  const auto store_draw = [&](Index k, Index draw, LeafDraw& leaf, Random& random) {
    leaf.draw_response(class_index_, random);
    errors_[k].loadings[draw] = leaf.mean[selected_outcomes.empty() ? 0 : selected_outcomes[0]];
    noise_variances[k][draw] = is_mean_ ? 1 / noise_variance_ratio_ : leaf.compute_noise_variance();
  };
  posterior_->for_each_draw(sampled_rows, derive_key(seed, field_count_), evaluator_.get_runtime(),
                            store_draw);
  for (Index k = 0; k < rows.size; ++k) {
    Doubles& loadings = errors_[k].loadings;
    const double mean =
        std::accumulate(loadings.begin(), loadings.end(), 0.0) / kPosteriorSketchSize;
    const double sum = std::accumulate(noise_variances[k].begin(), noise_variances[k].end(), 0.0);
    for (double& loading : loadings) loading = sum > 0 ? (loading - mean) / std::sqrt(sum) : 0;
  }
}

// The variance of a forest's mean over that of an observation; 0 if the former was not needed.
double JointSampler::compute_mean_fraction(Index index, const Mixture& mixture) const {
  const double other_variance = other_variances_[index];
  if (other_variance == 0) return 0;
  const double variance = compute_model_variance(mixture);
  return is_mean_ ? variance / other_variance : other_variance / variance;
}

void JointSampler::prepare_fields(Index draw_count, uint64_t seed) {
  if (!fields_.empty() && seed == field_seed_) return;
  field_seed_ = seed;
  fields_.clear();
  const Index factor_count = forest_ ? FitError::kFactorCount : kPosteriorSketchSize;
  for (Index field = 0; field < field_count_; ++field) {
    const uint64_t key = derive_key(seed, field);
    fields_.push_back(purpose_ == Purpose::kTotal
                          ? LatentField::draw_with_matched_moments(factor_count, key)
                          : LatentField::draw_independently(factor_count, draw_count, key));
  }
}

void JointSampler::draw_from_copula(Index index, const Mixture& mixture,
                                    PredictiveEvaluator::Worker& worker, SharedError& error,
                                    uint64_t seed, RowDraws& row) const {
  const Index predictor_row = evaluator_.get_predictor_rows()[index] - 1;
  double mean_variance = 0;  // In the units of `error`.
  if (forest_) {
    mean_variance = compute_mean_fraction(index, mixture);
    const PredictedRow predicted{is_mean_, precisions_[index], mean_variance};
    forest_->compute_shared_error(features_, keys_, predictor_row, predicted, error);
  } else if (is_mean_) {
    mean_variance = compute_model_variance(mixture);
  }
  // Rows with the same features have the same mean, and so the same error in it.
  Random random(~seed, is_mean_ ? hash_features(features_.x, predictor_row) : row.stream);
  if (outcome_count_ > 1) {
    draw_outcomes(mixture, error, random, row);
    return;
  }
  if (field_count_ > 1) {
    draw_classes(compute_class_probabilities(mixture), fields_, error, random, row.values);
    return;
  }
  Distribution& distribution = evaluator_.get_base_distribution(mixture, worker);
  QuantileTable table;
  table.build(distribution, mixture);
  if (is_mean_) {
    draw_mean_scores(fields_[0], error, mean_variance, random, row.values);
  } else {
    draw_observation_scores(fields_[0], error, table.get_score_correlation(), random, row.values);
  }
  if (purpose_ == Purpose::kTotal || table.is_exact()) {
    table.transform(row.values);
    return;
  }
  for (double& value : row.values)
    value = distribution.quantile(std::min(compute_normal_cdf(value), 1 - kEpsilon));
}

void JointSampler::draw_outcomes(const Mixture& mixture, const SharedError& error, Random& random,
                                 RowDraws& row) const {
  draw_outcome_vectors(mixture, fields_, error, random, row.values);
  const OutcomeBounds& bounds = evaluator_.get_selected_bounds();
  if (bounds.empty()) return;
  for (Index k = 0; k < length(row.values); ++k)
    row.values[k] = bounds[k / row.draw_count].reflect(row.values[k]);
}

}  // namespace metatrees
