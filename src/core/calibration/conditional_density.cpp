#include "calibration/conditional_density.h"

#include <numeric>

namespace metatrees {
namespace {

// The fraction of `values` below each, with ties counting half.
Floats compute_fractional_ranks(const Doubles& values) {
  const Index count = length(values);
  std::vector<std::pair<double, Index>> sorted;
  sorted.reserve(count);
  for (Index i = 0; i < count; ++i) sorted.emplace_back(values[i], i);
  std::sort(sorted.begin(), sorted.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  Floats ranks(count);
  for (Index begin = 0; begin < count;) {
    Index end = begin + 1;
    while (end < count && sorted[end].first == sorted[begin].first) ++end;
    const float rank = static_cast<float>(begin + end) / static_cast<float>(2 * count);
    for (; begin < end; ++begin) ranks[sorted[begin].second] = rank;
  }
  return ranks;
}

// The position in [0, 2] that minimises the parabola through the `losses` at 0, 1 and 2, plus a
// penalty of the squared position.
double find_penalised_minimum(const std::array<double, 3>& losses) {
  const double curvature = losses[0] - 2 * losses[1] + losses[2];
  const double slope = losses[1] - losses[0] - curvature / 2;
  return std::clamp(-slope / (std::max(curvature, 0.0) + 2), 0.0, 2.0);
}

Doubles interpolate_linearly(Doubles first, const Doubles& second, double fraction) {
  for (Index i = 0; i < length(first); ++i) first[i] += fraction * (second[i] - first[i]);
  return first;
}

}  // namespace

double ConditionalDensityEstimator::fit(const StackingData& stacking, Span<const double> responses,
                                        Span<const DensityQuery> queries, const Support& support,
                                        double effective_sample_fraction,
                                        const BaseDistribution& base_distribution,
                                        Runtime& runtime) {
  std::vector<DensityObservation> observations;
  for (Index i = 0; i < queries.size; ++i)
    observations.push_back({responses[i], stacking.rows[i].weight, queries[i].location_scale});
  select_features(stacking, observations);
  NeighbourTrainingData data = make_neighbour_data(stacking, queries);
  data.entries = kernels_.fit(observations, support, hyperparameters_);
  fit_histograms(observations, data.entries, support);
  fit_forests(data, observations, stacking.seed, runtime);
  // The base learners' distribution describes only the continuous part of the response.
  const double continuous_fraction = std::accumulate(
      residual_histogram_.begin(), residual_histogram_.begin() + kernels_.get_kernel_count(), 0.0);
  if (!support.point_masses.empty()) {
    hyperparameters_.base_pseudocount =
        std::max(continuous_fraction * hyperparameters_.base_pseudocount,
                 hyperparameters_.default_pseudocount);
  }

  for (DensityObservation& observation : observations)
    observation.weight *= effective_sample_fraction;
  double scale_multiplier = 1;
  runtime.parallel_for(1, [&](Index /*index*/, int /*worker*/) {
    scale_multiplier = fit_pool(data, observations, support, base_distribution, runtime);
  });
  drop_unused_forests();
  return scale_multiplier;
}

void ConditionalDensityEstimator::select_features(const StackingData& stacking,
                                                  Span<const DensityObservation> observations) {
  // The other columns are the location, the scale and one for each learner.
  const Index max_count = std::max<Index>(
      hyperparameters_.max_column_count - 2 - stacking.layout.get_learner_count(), 0);
  const Span<const int> candidates = stacking.calibration_features;
  features_ = std::vector<int>(candidates.begin(),
                               candidates.begin() + std::min(max_count, candidates.size));
  // Where many rows share their features, predictions tell them apart only by their folds.
  const double cell_weight = stacking.data.response.compute_total_weight() /
                             static_cast<double>(stacking.data.count_distinct_feature_rows());
  reads_predictions_ = cell_weight < hyperparameters_.min_feature_only_cell_weight ||
                       features_.size() < stacking.data.count_splittable_features();

  Doubles locations;
  for (const DensityObservation& observation : observations)
    locations.push_back(observation.location_scale.location);
  const Floats ranks = compute_fractional_ranks(locations);
  TargetEncodingBuilder encoding;
  for (const int feature : features_) {
    if (!stacking.data.is_categorical(feature)) continue;
    // Each level starts with one row of the median rank.
    Floats codes(stacking.data.level_counts[feature], 0.5F);
    Floats counts(codes.size(), 1);
    for (Index i = 0; i < observations.size; ++i) {
      const Index level = static_cast<Index>(stacking.rows[i].base.features[feature]) - 1;
      codes[level] += ranks[i];
      ++counts[level];
    }
    for (Index level = 0; level < length(codes); ++level) codes[level] /= counts[level];
    encoding.add_feature(feature, codes);
  }
  encoding_ = encoding.build();
}

// The learner that predicts components comes before the others.
const Floats& ConditionalDensityEstimator::compute_neighbour_features(const DensityQuery& query,
                                                                      const LearnerLayout& layout) {
  const BasePrediction& base = *query.base;
  const auto standardise = [&](double score) {
    return static_cast<float>((score - query.standardised_location) / query.standardised_scale);
  };
  neighbour_features_ = {static_cast<float>(query.standardised_location),
                         static_cast<float>(query.standardised_scale),
                         standardise(query.standardised_tree_mean)};
  for (Index learner = 0; learner < layout.get_learner_count(); ++learner) {
    if (!layout.capabilities[learner].predicts_components)
      neighbour_features_.push_back(standardise(base.scores[learner]));
  }
  if (!reads_predictions_) std::fill(neighbour_features_.begin(), neighbour_features_.end(), 0);
  encoded_features_ = base.features;
  encoding_.apply(base.features.data(), encoded_features_.data());
  for (const int feature : features_) neighbour_features_.push_back(encoded_features_[feature]);
  return neighbour_features_;
}

NeighbourTrainingData ConditionalDensityEstimator::make_neighbour_data(
    const StackingData& stacking, Span<const DensityQuery> queries) {
  NeighbourTrainingData data;
  for (Index i = 0; i < queries.size; ++i) {
    const Floats& features = compute_neighbour_features(queries[i], stacking.layout);
    data.column_count = length(features);
    data.row_stride = round_up(data.column_count, kFloatPadding);
    data.features.insert(data.features.end(), features.begin(), features.end());
    data.features.resize((i + 1) * data.row_stride);
    data.weights.push_back(static_cast<float>(stacking.rows[i].weight));
    data.dependence_ids.push_back(stacking.rows[i].dependence_id);
  }
  return data;
}

void ConditionalDensityEstimator::fit_histograms(Span<const DensityObservation> observations,
                                                 Span<const HistogramEntry> entries,
                                                 const Support& support) {
  double total_weight = 0;
  max_scale_ = 0;
  for (const DensityObservation& observation : observations) {
    total_weight += observation.weight;
    max_scale_ = std::max(max_scale_, observation.location_scale.scale);
  }
  Doubles residuals(kernels_.count_slots(support));
  Doubles responses(kernels_.count_slots(support));
  for (Index i = 0; i < observations.size; ++i) {
    residuals[entries[i].residual_slot] += observations[i].weight / total_weight;
    responses[entries[i].response_slot] += observations[i].weight / total_weight;
  }
  residual_histogram_ = std::move(residuals);
  response_histogram_ = std::move(responses);
}

void ConditionalDensityEstimator::fit_forests(const NeighbourTrainingData& data,
                                              Span<const DensityObservation> observations,
                                              uint64_t seed, Runtime& runtime) {
  Doubles residuals;
  Doubles responses;
  for (const DensityObservation& observation : observations) {
    residuals.push_back(observation.compute_residual());
    responses.push_back(observation.response);
  }
  const double relative_size =
      static_cast<double>(observations.size) / hyperparameters_.leaf_growth_row_count;
  const auto leaf_growth = static_cast<float>(std::sqrt(std::max(1.0, relative_size)));
  const auto scale_tree_count = [&](Index count) {
    return round_up(std::lround(static_cast<double>(count) / std::sqrt(leaf_growth)),
                    NeighbourForest::kTreePeriod);
  };
  NeighbourForestSettings settings;
  settings.max_search_row_count = hyperparameters_.max_search_row_count;

  NeighbourTarget residual_classes;
  residual_classes.slot_count = hyperparameters_.residual_class_count;
  for (const float rank : compute_fractional_ranks(residuals)) {
    const float position = rank * static_cast<float>(residual_classes.slot_count);
    residual_classes.slots.push_back(static_cast<int>(position));
  }
  residual_classes.amounts = data.weights;
  settings.tree_count = scale_tree_count(hyperparameters_.residual_tree_count);
  settings.min_leaf_weight = hyperparameters_.residual_leaf_weight * leaf_growth;
  settings.seed = derive_key(seed, 0);
  residual_forest_.fit(data, residual_classes, settings, runtime);

  NeighbourTarget response_ranks;
  response_ranks.slot_count = 1;
  response_ranks.slots.assign(observations.size, 0);
  response_ranks.amounts = compute_fractional_ranks(responses);
  for (Index i = 0; i < observations.size; ++i) response_ranks.amounts[i] *= data.weights[i];
  settings.tree_count = scale_tree_count(hyperparameters_.response_tree_count);
  settings.min_leaf_weight = hyperparameters_.response_leaf_weight * leaf_growth;
  settings.seed = derive_key(seed, 1);
  response_forest_.fit(data, response_ranks, settings, runtime);
}

// Fits a pool for each of three scale multipliers, and interpolates between the two nearest the
// best.
double ConditionalDensityEstimator::fit_pool(const NeighbourTrainingData& data,
                                             Span<const DensityObservation> observations,
                                             const Support& support,
                                             const BaseDistribution& base_distribution,
                                             const Runtime& runtime) {
  constexpr int kMultiplierCount = 3;
  const auto get_multiplier = [&](double step_count) {
    return std::exp(-hyperparameters_.log_multiplier_step * step_count);
  };
  std::vector<LinearPoolTrainer> trainers(kMultiplierCount, {kernels_, support, hyperparameters_});
  const Index slot_count = kernels_.count_slots(support);
  Doubles histograms;
  Mixture base;
  for (Index i = 0; i < std::min(observations.size, hyperparameters_.max_pool_row_count); ++i) {
    runtime.check_cancelled();
    histograms.assign(kBaseEstimate * slot_count, 0);
    for (const Neighbourhood neighbourhood : {kSimilarResiduals, kSimilarResponses, kAllRows}) {
      const auto get_output = [&](SampleKind kind) {
        return HistogramOutput{&histograms[get_estimate_index(neighbourhood, kind) * slot_count],
                               1};
      };
      const HistogramOutput residuals = get_output(kResidualSample);
      const HistogramOutput responses = get_output(kResponseSample);
      if (!add_neighbours(neighbourhood, &data.features[i * data.row_stride],
                          data.dependence_ids[i], residuals, responses)) {
        add_all_rows(residuals, responses);
      }
    }
    for (int k = 0; k < kMultiplierCount; ++k) {
      const double multiplier = get_multiplier(k);
      DensityObservation observation = observations[i];
      observation.location_scale.scale *= multiplier;
      base.clear();
      base_distribution(i, multiplier, base);
      trainers[k].add_row(observation, histograms, base);
    }
  }

  const double crps_factor = trainers[0].compute_crps_factor();
  std::array<LinearPoolFit, kMultiplierCount> fits;
  for (int k = 0; k < kMultiplierCount; ++k) fits[k] = trainers[k].fit(crps_factor);
  const double best = find_penalised_minimum({fits[0].loss, fits[1].loss, fits[2].loss});
  const int lower = best < 1 ? 0 : 1;
  pool_weights_ = interpolate_linearly(fits[lower].weights, fits[lower + 1].weights, best - lower);
  pit_coefficients_ = interpolate_linearly(fits[lower].pit_coefficients,
                                           fits[lower + 1].pit_coefficients, best - lower);
  return get_multiplier(best);
}

// The neighbourhood of a forest without trees is all rows.
void ConditionalDensityEstimator::drop_unused_forests() {
  const auto is_unused = [&](Neighbourhood neighbourhood) {
    return pool_weights_[get_estimate_index(neighbourhood, kResidualSample)] +
               pool_weights_[get_estimate_index(neighbourhood, kResponseSample)] <
           hyperparameters_.min_forest_weight;
  };
  if (is_unused(kSimilarResiduals)) residual_forest_ = {};
  if (is_unused(kSimilarResponses)) response_forest_ = {};
}

// Returns false, and adds nothing, if the row has no neighbours or its neighbourhood is all rows.
bool ConditionalDensityEstimator::add_neighbours(Neighbourhood neighbourhood, const float* features,
                                                 int dependence_id, HistogramOutput residuals,
                                                 HistogramOutput responses) {
  if (neighbourhood == kAllRows) return false;
  NeighbourForest& forest =
      neighbourhood == kSimilarResiduals ? residual_forest_ : response_forest_;
  return forest.add_neighbours(features, dependence_id, residuals, responses);
}

void ConditionalDensityEstimator::add_all_rows(HistogramOutput residuals,
                                               HistogramOutput responses) const {
  const Index slot_count = residual_histogram_.size();
  const double* all_residuals = residual_histogram_.data();
  const double* all_responses = response_histogram_.data();
  for (Index slot = 0; slot < slot_count; ++slot) {
    residuals.histogram[slot] += residuals.mass * all_residuals[slot];
    responses.histogram[slot] += responses.mass * all_responses[slot];
  }
}

// Multiplies each kernel's mass by the density of the out-of-fold PIT values at its own rank.
// The loop over the kernels is the inner one, because their recurrences are independent.
void ConditionalDensityEstimator::recalibrate_kernels(Span<double> masses) {
  const double total = std::accumulate(masses.begin(), masses.end(), 0.0);
  if (pit_coefficients_.empty() || !(total > 0)) return;
  kernel_cosines_.clear();
  double cumulative = 0;
  for (const double mass : masses) {
    kernel_cosines_.emplace_back(kPi / total * (cumulative + mass / 2));
    cumulative += mass;
  }
  pit_densities_.assign(masses.size, 1);
  for (const double coefficient : pit_coefficients_) {
    for (Index k = 0; k < masses.size; ++k)
      pit_densities_[k] += coefficient * kernel_cosines_[k].advance();
  }
  double new_total = 0;
  for (Index k = 0; k < masses.size; ++k) {
    masses[k] *= std::max(pit_densities_[k], hyperparameters_.min_recalibration_density);
    new_total += masses[k];
  }
  for (double& mass : masses) mass *= total / new_total;
}

void ConditionalDensityEstimator::predict(const DensityQuery& query, const LearnerLayout& layout,
                                          const Support& support, int dependence_id,
                                          Mixture& mixture) {
  const LocationScale& row = query.location_scale;
  const float* features = compute_neighbour_features(query, layout).data();
  // Both samples are discounted for a row whose scale exceeds that of every out-of-fold row, and
  // the responses also for a row whose location is extrapolated.
  const double residual_discount = square(std::min(max_scale_ / row.scale, 1.0));
  const double response_discount = residual_discount / (1 + square(row.extrapolation));
  histogram_.assign(residual_histogram_.size(), 0);
  HistogramOutput all_residuals{histogram_.data(), 0};
  HistogramOutput all_responses{histogram_.data(), 0};
  double total = pool_weights_[kBaseEstimate];
  for (const Neighbourhood neighbourhood : {kSimilarResiduals, kSimilarResponses, kAllRows}) {
    const double residual_mass =
        residual_discount * pool_weights_[get_estimate_index(neighbourhood, kResidualSample)];
    const double response_mass =
        response_discount * pool_weights_[get_estimate_index(neighbourhood, kResponseSample)];
    total += residual_mass + response_mass;
    if (add_neighbours(neighbourhood, features, dependence_id, {histogram_.data(), residual_mass},
                       {histogram_.data(), response_mass})) {
      continue;
    }
    all_residuals.mass += residual_mass;
    all_responses.mass += response_mass;
  }
  add_all_rows(all_residuals, all_responses);
  kernels_.bin_responses(row, histogram_.data(), histogram_.data());
  recalibrate_kernels({histogram_.data(), kernels_.get_kernel_count()});

  const double base_weight = pool_weights_[kBaseEstimate] / total;
  for (double& weight : mixture.weights) weight *= base_weight;
  for (PointMass& entry : mixture.point_masses) entry.mass *= base_weight;
  for (Index k = 0; k < kernels_.get_kernel_count(); ++k) {
    if (!(histogram_[k] > 0)) continue;
    const StudentKernel kernel = kernels_.get_kernel(k, row, support);
    mixture.add_component(ComponentFamily::kStudent,
                          {kernel.df, kernel.location, square(kernel.scale)},
                          histogram_[k] / total);
  }
  const Doubles& values = get_point_mass_values(support);
  const Index first_slot = kernels_.get_first_point_mass_slot();
  for (Index i = 0; i < length(values); ++i) {
    const double mass = histogram_[first_slot + i];
    if (mass > 0) mixture.add_point_mass(values[i], mass / total);
  }
}

void ConditionalDensityEstimator::serialize(Archive& archive) {
  archive.field("hyperparameters", hyperparameters_);
  archive.field("reads_predictions", reads_predictions_);
  archive.field("features", features_);
  archive.field("encoding", encoding_);
  archive.field("residual_forest", residual_forest_);
  archive.field("response_forest", response_forest_);
  archive.field("kernels", kernels_);
  archive.field("residual_histogram", residual_histogram_);
  archive.field("response_histogram", response_histogram_, residual_histogram_.size());
  archive.field("max_scale", max_scale_);
  archive.field("pool_weights", pool_weights_, kEstimateCount);
  archive.field("pit_coefficients", pit_coefficients_);
}

}  // namespace metatrees
