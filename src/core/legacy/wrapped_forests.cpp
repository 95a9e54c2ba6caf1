// Survival and ordinal forests of format 2. They combine the calibrated prediction of a plain
// forest with further models, outside the stacker, so they need calibrators of their own. Those
// models read raw features, so a base learner of weight 0 evaluates them. R/legacy-wrapped.R writes
// the parameters, and nothing here can be fitted.
#include <stdexcept>

#include "calibration/categorical_calibrator.h"
#include "calibration/hazard_model.h"
#include "calibration/rate_calibrator.h"
#include "common/special.h"
#include "distributions/discrete.h"
#include "ensemble/response_types.h"
#include "learners/survival_forest/survival_trees.h"
#include "likelihoods/exponential.h"
#include "likelihoods/ordinal.h"
#include "regression/additive_model.h"

namespace metatrees {
namespace {

[[noreturn]] void throw_legacy_fit_error() {
  throw std::logic_error("A model of format 2 can only be loaded.");
}

// The indices of the auxiliary outputs of Format2Learner.
enum Format2Output {
  kMainEffect,
  kTimeSlope,
  kFirstObserved,
  kFirstExpected = kFirstObserved + kStageCount,
  kFormat2OutputCount = kFirstExpected + kStageCount
};

class Format2Learner : public BaseLearner {
 public:
  LearnerCapabilities get_capabilities() const override {
    LearnerCapabilities capabilities;
    capabilities.auxiliary_output_count = kFormat2OutputCount;
    return capabilities;
  }
  bool is_applicable(const Dataset&, const Likelihood&) const override { return false; }
  LearnerFitResult fit(const LearnerInputs&, Runtime&) override { throw_legacy_fit_error(); }

  void predict(const FeatureBlock& block, const PredictionContext& context,
               LearnerPredictions& out) const override {
    const FeatureMatrix x{block.raw, context.level_counts};
    const std::vector<int> rows = make_index_sequence(block.row_count);
    const std::vector<StageCounts> counts = average_leaves(trees_, x, rows);
    out.auxiliary_outputs.resize(block.row_count * kFormat2OutputCount);
    for (Index row = 0; row < block.row_count; ++row) {
      float* outputs = &out.auxiliary_outputs[row * kFormat2OutputCount];
      const LinearPredictors predictors = additive_.predict(x, row);
      outputs[kMainEffect] = static_cast<float>(predictors.main);
      outputs[kTimeSlope] = static_cast<float>(predictors.time_slope);
      std::copy_n(counts[row].observed.data(), kStageCount, outputs + kFirstObserved);
      std::copy_n(counts[row].expected.data(), kStageCount, outputs + kFirstExpected);
    }
  }

  void serialize(Archive& archive) override {
    archive.field("additive", additive_);
    archive.field("trees", trees_);
  }

 private:
  AdditiveModel additive_;
  SurvivalTrees trees_;  // Empty for an ordinal response.
};

class Format2Calibrator : public Calibrator {
 public:
  void fit(const StackingData&, const CalibrationContext&, Runtime&) override {
    throw_legacy_fit_error();
  }
  bool pools_imputations() const override { return true; }
};

// There are three log hazard ratios: the additive model's, the survival trees' and the plain
// forest's. One weighted sum of them is the risk score, and another is an offset.
class Format2SurvivalCalibrator : public Format2Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override {
    return std::make_unique<Format2SurvivalCalibrator>(*this);
  }

  void serialize(Archive& archive) override {
    archive.field("hazard_model", hazard_model_);
    archive.field("rate_calibrator", rate_calibrator_);
    archive.field("pseudocount", pseudocount_);
    archive.field("risk_weights", risk_weights_, kRatioCount);
    archive.field("offset_weights", offset_weights_, kRatioCount);
  }

  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override {
    const float weight = 1.0F / static_cast<float>(imputations.size);
    LinearPredictors additive;
    StageCounts counts;
    for (const RowPrediction& prediction : imputations) {
      const Floats& outputs = prediction.base.auxiliary_outputs;
      additive.main += outputs[kMainEffect] / static_cast<double>(imputations.size);
      additive.time_slope += outputs[kTimeSlope] / static_cast<double>(imputations.size);
      for (int k = 0; k < kStageCount; ++k) {
        counts.observed[k] += weight * outputs[kFirstObserved + k];
        counts.expected[k] += weight * outputs[kFirstExpected + k];
      }
    }
    HazardCovariates covariates{0, Floats(2 * Index{kStageCount})};
    Floats& effects = covariates.time_varying_effects;
    for (int k = 0; k < kStageCount; ++k)
      effects[k] = static_cast<float>(additive.time_slope * centre_stage(k));
    double exposure = imputations[0].base.exposure;
    const double forest_mean =
        compute_exponential_mean(mix_imputations(rate_calibrator_, imputations, context, {}));
    const std::array<double, kRatioCount> log_ratios{
        additive.main, estimate_log_hazard_ratio(counts, pseudocount_, &effects[kStageCount]),
        -std::log(forest_mean * exposure)};
    for (Index i = 0; i < kRatioCount; ++i) {
      covariates.risk_score += risk_weights_[i] * log_ratios[i];
      exposure *= std::exp(offset_weights_[i] * log_ratios[i]);
    }
    if (!request.target.is_mean) return hazard_model_.predict_time(covariates, exposure, out);
    hazard_model_.predict_mean(covariates, exposure,
                               mix_imputations(rate_calibrator_, imputations, context, request),
                               out);
  }

 private:
  static constexpr Index kRatioCount = 3;

  HazardModel hazard_model_;
  RateCalibrator rate_calibrator_;
  double pseudocount_ = 0;
  Doubles risk_weights_;
  Doubles offset_weights_;
};

// A linear pool of the plain forest and a cumulative logit model, whose predictor is linear in the
// additive model's and in the logit of the forest's mean rank.
class Format2OrdinalCalibrator : public Format2Calibrator {
 public:
  std::unique_ptr<Calibrator> clone() const override {
    return std::make_unique<Format2OrdinalCalibrator>(*this);
  }

  void serialize(Archive& archive) override {
    archive.field("class_calibrator", class_calibrator_);
    archive.field("cutpoints", cutpoints_);
    archive.field("additive_weight", additive_weight_);
    archive.field("rank_weight", rank_weight_);
    archive.field("pool_weight", pool_weight_);
  }

  void predict(Span<const RowPrediction> imputations, const CalibrationContext& context,
               const CalibrationRequest& request, Mixture& out) override {
    const Doubles forest =
        compute_class_probabilities(mix_imputations(class_calibrator_, imputations, context, {}));
    const Doubles pooled = pool_probabilities(forest, imputations);
    if (!request.target.is_mean) {
      std::copy(pooled.begin(), pooled.end(),
                out.add_component(ComponentFamily::kCategorical, length(pooled), 1));
      return;
    }
    // The forest's beta components are shifted on the logit scale.
    out = mix_imputations(class_calibrator_, imputations, context, request);
    const auto compute_logit = [&](const Doubles& probabilities) {
      return logit(std::clamp(probabilities[request.target.class_index], 1e-12, 1 - 1e-12));
    };
    const double shift = compute_logit(pooled) - compute_logit(forest);
    for (Index c = 0; c < out.size(); ++c) {
      const double concentration = out[c][0] + out[c][1];
      const double log_odds = std::log(out[c][0] / out[c][1]) + shift;
      out[c][0] = concentration * logistic(log_odds);
      out[c][1] = concentration * logistic(-log_odds);
    }
  }

 private:
  Doubles pool_probabilities(const Doubles& forest, Span<const RowPrediction> imputations) const {
    const Index class_count = length(forest);
    double mean_rank = 0;
    for (Index k = 0; k < class_count; ++k)
      mean_rank += forest[k] * static_cast<double>(k) / static_cast<double>(class_count - 1);
    const double rank_logit = logit(std::clamp(mean_rank, 1e-4, 1 - 1e-4));
    Doubles mean(class_count);
    Doubles pooled(class_count);
    for (const RowPrediction& prediction : imputations) {
      const double predictor = additive_weight_ * prediction.base.auxiliary_outputs[kMainEffect] +
                               rank_weight_ * rank_logit;
      double total = 0;
      for (Index k = 0; k < class_count; ++k) {
        const double ordinal = compute_ordinal_probability(cutpoints_, predictor, k);
        pooled[k] = forest[k] + pool_weight_ * (ordinal - forest[k]);
        total += pooled[k];
      }
      for (Index k = 0; k < class_count; ++k)
        mean[k] += pooled[k] / (total * static_cast<double>(imputations.size));
    }
    return mean;
  }

  CategoricalCalibrator class_calibrator_;
  Doubles cutpoints_;
  double additive_weight_ = 0;
  double rank_weight_ = 0;
  double pool_weight_ = 0;
};

}  // namespace

std::unique_ptr<BaseLearner> create_format2_learner() { return std::make_unique<Format2Learner>(); }

Span<const ResponseType> get_legacy_response_types() {
  static const std::array kTypes{
      make_response_type<ExponentialLikelihood, Format2SurvivalCalibrator>("format2_survival"),
      make_response_type<CategoricalLikelihood, Format2OrdinalCalibrator>("format2_ordinal"),
  };
  return {kTypes.data(), length(kTypes)};
}

}  // namespace metatrees
