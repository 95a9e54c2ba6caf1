// Gamma-Poisson leaves for the rate relative to the pilot learner's, which enters as an offset. A
// model's parameters are its posterior shape and rate. Each tree gives one component: the gamma
// distribution that has the mean and variance of its nodes' mixture.
#include <array>

#include "learners/meta_trees/leaf_model.h"
#include "learners/meta_trees/split_evidence.h"
#include "likelihoods/rate.h"

namespace metatrees {
namespace {

class RateLeafModel : public LeafModel {
 public:
  RateLeafModel(const RateLikelihood& likelihood, const MetaTreeHyperparameters& hyperparameters)
      : likelihood_(likelihood), hyperparameters_(hyperparameters) {}

  // Events and exposures are divided by any overdispersion, as in a quasi-likelihood.
  void start_tree(const TreeGrowingTask& task, const Subsample& sample) override {
    sample_ = &sample;
    statistics_.clear();
    slots_.clear();
    double squared_error = 0;
    double total_expected = 0;
    for (Index i = 0; i < length(sample.rows); ++i) {
      const int row = sample.rows[i];
      const auto observed = likelihood_.get_events_and_exposure(task.data.response, row);
      const float pilot_score =
          task.pilot_column == kNone ? 0 : task.get_base_scores(row)[task.pilot_column];
      const double expected = observed.exposure * likelihood_.compute_rate(pilot_score);
      const double inflation = likelihood_.compute_variance_inflation(expected);
      const double weight = sample.weights[i] / inflation;
      statistics_.push_back(static_cast<float>(weight * observed.events));
      statistics_.push_back(static_cast<float>(weight * expected));
      slots_.insert(slots_.end(), {0, 1});
      squared_error += weight * square(observed.events - expected) / inflation;
      total_expected += weight * expected;
    }
    const double dispersion = squared_error > total_expected ? squared_error / total_expected : 1;
    for (float& statistic : statistics_) statistic /= static_cast<float>(dispersion);
    prior_means_.assign(1, 1);
  }

  double fit_node(const NodeRows& node, int depth, LeafModelBuffers& models,
                  std::vector<SlopeGain>& /*slope_gains*/) override {
    std::array<double, kStatisticCount> totals{};
    for (const Index row : node.rows) {
      totals[0] += statistics_[kStatisticCount * row];
      totals[1] += statistics_[kStatisticCount * row + 1];
    }
    family_.shape = depth == 0 ? likelihood_.get_root_shape() : hyperparameters_.child_gamma_shape;
    family_.rate = family_.shape / prior_means_[depth];
    std::array<double, kParameterCount> posterior{};
    family_.compute_posterior(totals.data(), posterior.data());
    models.parameters.insert(models.parameters.end(), posterior.begin(), posterior.end());
    ++models.model_count;
    prior_means_.resize(std::max<Index>(length(prior_means_), depth + 2));
    prior_means_[depth + 1] = posterior[0] / posterior[1];
    return family_.compute_log_evidence(totals.data());
  }

  bool score_splits(const NodeRows& node, int depth, const float* thresholds, Random& /*random*/,
                    float* scores) override {
    sums_.resize((kCandidateCount + 1) * (kStatisticCount + 1) * node.row_stride);
    accumulate_slot_sums(node, sample_->weights.data(), slots_.data(), statistics_.data(),
                         kStatisticCount, kStatisticCount, thresholds, sums_.data());
    const double shape = hyperparameters_.child_gamma_shape;
    const double rate = shape / prior_means_[depth + 1];
    compute_gamma_evidence(sums_.data(), node.row_stride, static_cast<float>(shape),
                           static_cast<float>(rate), hyperparameters_.min_rate_child_weight,
                           scores);
    return true;
  }

  void prefetch_parameters(Span<const TreeTraversal> traversals) const override {
    prefetch_fixed_size_models(traversals, kParameterCount);
  }

  void add_components(const TreeTraversal& traversal, bool /*is_mean*/, double weight,
                      TreeComponents& out) override {
    constexpr double kMinRelativeVariance = 1e-9;  // Guards against cancellation.
    double mean = 0;
    double second_moment = 0;
    for (const PathNode& node : traversal.get_path()) {
      const float* posterior = &traversal.get_tree().leaf_parameters[node.model * kParameterCount];
      const double shape = posterior[0];
      const double rate = posterior[1];
      mean += node.weight * shape / rate;
      second_moment += node.weight * shape * (shape + 1) / square(rate);
    }
    const double variance =
        std::max(second_moment - square(mean), kMinRelativeVariance * second_moment);
    out.mixture.add_component(ComponentFamily::kGamma, {square(mean) / variance, mean}, weight);
  }

  void compute_scores(const Mixture& components, Span<const double> /*smoothing*/,
                      float pilot_score, float* scores) const override {
    double mean = 0;
    for (Index c = 0; c < components.size(); ++c) mean += components.weights[c] * components[c][1];
    scores[0] = pilot_score + static_cast<float>(std::log(mean));
  }

 private:
  static constexpr Index kStatisticCount = 2;  // Events and expected events.
  static constexpr Index kParameterCount = 2;  // Shape and rate.

  const RateLikelihood& likelihood_;
  const MetaTreeHyperparameters& hyperparameters_;

  const Subsample* sample_ = nullptr;
  GammaRateFamily family_{1, 1, false};
  // kStatisticCount for each row of the sample.
  Floats statistics_;
  std::vector<int> slots_;
  Doubles prior_means_;  // Of a node at each depth.
  Floats sums_;
};

}  // namespace

std::unique_ptr<LeafModel> create_rate_leaf_model(const Likelihood& likelihood,
                                                  const MetaTreeHyperparameters& hyperparameters) {
  return std::make_unique<RateLeafModel>(static_cast<const RateLikelihood&>(likelihood),
                                         hyperparameters);
}

}  // namespace metatrees
