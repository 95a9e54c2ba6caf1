#include "ensemble/held_out.h"

#include "distributions/discrete.h"
#include "distributions/distribution.h"
#include "distributions/multivariate_student.h"
#include "ensemble/held_out_compression.h"
#include "stacking/forecast_bias.h"

namespace metatrees {
namespace {

struct HeldOutMoments {
  Doubles means;
  Doubles variances;
};

// `distribution` is created at the first call, and reused.
HeldOutMoments compute_held_out_moments(const Mixture& mixture,
                                        std::unique_ptr<Distribution>& distribution) {
  if (mixture.family == ComponentFamily::kCategorical)
    return {compute_class_probabilities(mixture), {}};
  if (mixture.family == ComponentFamily::kStudent && mixture.size() > 0 &&
      mixture.get_dimension() > 1) {
    MultivariateStudentMixture joint;
    joint.set_mixture(mixture);
    HeldOutMoments moments{joint.mean(), {}};
    const Doubles covariance = joint.covariance();
    for (Index d = 0; d < length(moments.means); ++d)
      moments.variances.push_back(covariance[d * (length(moments.means) + 1)]);
    return moments;
  }
  if (!distribution) distribution = make_distribution(mixture.family);
  distribution->set_mixture(mixture);
  if (mixture.family == ComponentFamily::kSurvival) return {{distribution->mean()}, {}};
  return {{distribution->mean()}, {distribution->variance()}};
}

// Collects the predictions of the rows of a StackingData, by their index there.
class HeldOutCollector {
 public:
  explicit HeldOutCollector(const StackingData& stacking)
      : stacking_(stacking), moments_(stacking.rows.size) {
    result_.mixtures.resize(std::min(stacking.rows.size, HeldOutPredictions::kMaxMixtureCount));
  }

  // `is_in_sample` says whether the stacker and the calibrator were fitted to these rows.
  void predict_rows(const std::vector<int>& indices, const Stacker& stacker,
                    const Calibrator& fitted_calibrator, bool is_in_sample, Runtime& runtime) {
    constexpr Index kBlockRows = 256;
    const CalibrationContext context{stacking_.likelihood, stacking_.layout, stacker};
    parallel_for_blocks(runtime, length(indices), kBlockRows, [&](Index begin, Index end, int) {
      const std::unique_ptr<Calibrator> calibrator = fitted_calibrator.clone();
      std::unique_ptr<Distribution> distribution;
      Mixture mixture;
      OutOfFoldRow row;
      for (Index position = begin; position < end; ++position) {
        const Index index = indices[position];
        const bool is_stored = index < length(result_.mixtures);
        row = stacking_.rows[index];
        stacker.predict(stacking_.layout, row);
        if (!is_stored && is_in_sample) {
          const auto [mean, variance] =
              calibrator->predict_moments(row, context, row.dependence_id);
          moments_[index] = {{mean}, {variance}};
          if (!std::isnan(mean)) continue;
        }
        mixture.clear();
        calibrator->predict(row.as_imputations(), context,
                            {{}, is_in_sample ? row.dependence_id : kNone, row.unforeseen_offset},
                            mixture);
        calibrator->finalise(context, {}, 1, mixture);
        moments_[index] = compute_held_out_moments(mixture, distribution);
        if (!is_stored) continue;
        compress_held_out_mixture(mixture, stacking_.data.observed.get_value(row.row));
        result_.mixtures[index] = mixture;
      }
    });
  }

  HeldOutPredictions release_result() {
    for (Index index = 0; index < stacking_.rows.size; ++index) {
      result_.rows.push_back(stacking_.rows[index].row);
      const auto& [means, variances] = moments_[index];
      result_.means.insert(result_.means.end(), means.begin(), means.end());
      result_.variances.insert(result_.variances.end(), variances.begin(), variances.end());
    }
    return std::move(result_);
  }

 private:
  const StackingData& stacking_;
  std::vector<HeldOutMoments> moments_;
  HeldOutPredictions result_;
};

}  // namespace

void fit_stacker_and_calibrator(const StackingData& stacking, Span<OutOfFoldRow> rows,
                                Stacker& stacker, Calibrator& calibrator, Runtime& runtime) {
  stacker.fit(stacking, runtime);
  // The calibrator of several classes is fitted to the scores alone, and the rest is many times
  // their size.
  const bool keeps_only_scores =
      stacking.likelihood.get_link() == Link::kLogit && stacking.layout.get_output_count() > 1;
  for (OutOfFoldRow& row : rows) {
    stacker.predict(stacking.layout, row);
    if (keeps_only_scores)
      row.stacked = {row.stacked.scores, row.stacked.extrapolation_terms, {}, {}, {}};
  }
  remove_chance_bias(stacking, rows);
  calibrator.fit(stacking, {stacking.likelihood, stacking.layout, stacker}, runtime);
}

HeldOutPredictions predict_held_out(const EnsembleModel& model, const StackingData& stacking,
                                    Runtime& runtime) {
  HeldOutCollector collector(stacking);
  collector.predict_rows(make_index_sequence(stacking.rows.size), model.stacker, *model.calibrator,
                         /*is_in_sample=*/true, runtime);
  return collector.release_result();
}

HeldOutPredictions cross_fit_held_out(const Calibrator& unfitted_calibrator,
                                      const StackingData& stacking, Span<const Fold> folds,
                                      Runtime& runtime) {
  HeldOutCollector collector(stacking);
  for (const Fold& fold : folds) {
    std::vector<int> validation_indices;
    std::vector<OutOfFoldRow> training_rows;
    for (int index = 0; index < stacking.rows.size; ++index) {
      const OutOfFoldRow& row = stacking.rows[index];
      if (std::binary_search(fold.validation_rows.begin(), fold.validation_rows.end(), row.row)) {
        validation_indices.push_back(index);
      } else {
        training_rows.push_back(row);
      }
    }
    StackingData training = stacking;
    training.rows = training_rows;
    Stacker stacker;
    const std::unique_ptr<Calibrator> calibrator = unfitted_calibrator.clone();
    fit_stacker_and_calibrator(training, training_rows, stacker, *calibrator, runtime);
    collector.predict_rows(validation_indices, stacker, *calibrator, /*is_in_sample=*/false,
                           runtime);
  }
  return collector.release_result();
}

}  // namespace metatrees
