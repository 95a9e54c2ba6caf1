#include "random_effects/random_intercepts.h"

#include <numeric>

namespace metatrees {
namespace {

struct InterceptOptions {
  double huber_delta = 3;      // In residual standard deviations. Rarely reached by normal noise.
  double max_newton_step = 1;  // On a log or logit scale, where Newton's method can overshoot.
  double initial_variance = 0.3;
  double max_link_variance = 25;  // On those scales, separated groups have no finite estimate.
  double min_variance = 1e-12;
  // These bound the cost. The tolerance is for changes in posterior standard deviations.
  int max_iterations = 60;
  double tolerance = 0.003;
};
constexpr InterceptOptions kIntercepts;

// For each group of the factor `inner`, its group in `outer`. Empty if one has several.
std::vector<int> find_parent_groups(const RowKeys& keys, const GroupLayout::Factor& inner,
                                    Index outer) {
  std::vector<int> parents(inner.group_count, kNone);
  for (Index row = 0; row < keys.row_count; ++row) {
    int& parent = parents[keys.get_group(row, inner.index)];
    if (parent != kNone && parent != keys.get_group(row, outer)) return {};
    parent = keys.get_group(row, outer);
  }
  // A group without rows passes no information to its parent.
  std::replace(parents.begin(), parents.end(), static_cast<int>(kNone), 0);
  return parents;
}

// The log likelihood of a sum s of intercepts is score * s - precision * s^2 / 2.
struct GroupEvidence {
  double score = 0;
  double precision = 0;
};

}  // namespace

GroupLayout::GroupLayout(RowKeys row_keys) : keys(std::move(row_keys)) {
  std::vector<std::pair<Index, Factor>> factors;  // With the number of groups that have rows.
  for (Index index = 0; index < keys.get_factor_count(); ++index) {
    std::vector<int> has_rows;
    for (Index row = 0; row < keys.row_count; ++row) {
      const int group = keys.get_group(row, index);
      if (group >= length(has_rows)) has_rows.resize(group + 1);
      has_rows[group] = 1;
    }
    const Index count = std::count(has_rows.begin(), has_rows.end(), 1);
    if (count < keys.row_count)
      factors.emplace_back(count,
                           Factor{index, length(has_rows), std::vector<int>(has_rows.size())});
  }
  std::stable_sort(factors.begin(), factors.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  for (auto& [count, factor] : factors) {
    auto chain = chains.begin();
    for (; chain != chains.end(); ++chain) {
      std::vector<int> parents = find_parent_groups(keys, chain->back(), factor.index);
      if (parents.empty()) continue;
      chain->back().parents = std::move(parents);
      break;
    }
    (chain == chains.end() ? chains.emplace_back() : *chain).push_back(std::move(factor));
  }
}

class RandomIntercepts::Fitter {
 public:
  Fitter(const WorkingRows& working, const GroupLayout& layout, bool estimates_variances,
         RandomIntercepts& model)
      : working_(working),
        layout_(layout),
        estimates_variances_(estimates_variances),
        model_(model),
        row_effects_(working.rows.size()),
        intercepts_(model.factors_.size()),
        variances_(model.factors_.size()) {
    model.mean_ = 0;
  }

  void run(const Runtime& runtime) {
    if (estimates_variances_) update_dispersion();
    for (int iteration = 0; iteration < kIntercepts.max_iterations; ++iteration) {
      runtime.check_cancelled();
      max_change_ = 0;
      parameter_count_ = 1;
      for (const GroupLayout::Chain& chain : layout_.chains) update_chain(chain);
      if (estimates_variances_) update_dispersion();
      if (iteration > 0 && max_change_ < kIntercepts.tolerance) break;
    }
    for (Index factor = 0; factor < length(intercepts_); ++factor) {
      model_.factors_[factor].means =
          Floats(intercepts_[factor].begin(), intercepts_[factor].end());
      model_.factors_[factor].variances = std::move(variances_[factor]);
    }
  }

 private:
  bool is_identity() const { return working_.link == Link::kIdentity; }

  // The weight of iteratively reweighted least squares for Huber's loss.
  double compute_robust_weight(double residual) const {
    const double limit = kIntercepts.huber_delta * std::sqrt(model_.dispersion_);
    return is_identity() && std::abs(residual) > limit ? limit / std::abs(residual) : 1;
  }

  // The sum of the mean and the intercepts of `chain`, for each group of its first factor.
  Doubles sum_intercepts(const GroupLayout::Chain& chain) {
    Doubles sums{model_.mean_};
    for (auto factor = chain.rbegin(); factor != chain.rend(); ++factor) {
      intercepts_[factor->index].resize(factor->group_count);
      Doubles inner = intercepts_[factor->index];
      for (Index group = 0; group < factor->group_count; ++group)
        inner[group] += sums[factor->parents[group]];
      sums = std::move(inner);
    }
    return sums;
  }

  // For each factor of `chain` and then for the mean, with the inner factors integrated out.
  std::vector<std::vector<GroupEvidence>> collect_evidence(const GroupLayout::Chain& chain,
                                                           const Doubles& sums) const {
    std::vector<std::vector<GroupEvidence>> evidence(chain.size() + 1);
    evidence[0].resize(chain[0].group_count);
    for (Index row = 0; row < length(row_effects_); ++row) {
      const WorkingDerivatives derivatives = working_.differentiate(row, row_effects_[row]);
      const double weight = working_.rows[row].weight *
                            compute_robust_weight(derivatives.residual) / model_.dispersion_;
      const int group = layout_.keys.get_group(row, chain[0].index);
      evidence[0][group].score +=
          weight * (derivatives.residual + derivatives.curvature * sums[group]);
      evidence[0][group].precision += weight * derivatives.curvature;
    }
    for (Index level = 0; level < length(chain); ++level) {
      const GroupLayout::Factor& factor = chain[level];
      evidence[level + 1].resize(level + 1 < length(chain) ? chain[level + 1].group_count : 1);
      for (Index group = 0; group < factor.group_count; ++group) {
        const GroupEvidence& own = evidence[level][group];
        const double shrinkage = 1 / (1 + model_.factors_[factor.index].variance * own.precision);
        GroupEvidence& parent = evidence[level + 1][factor.parents[group]];
        parent.score += shrinkage * own.score;
        parent.precision += shrinkage * own.precision;
      }
    }
    return evidence;
  }

  void move_towards(double target, double posterior_variance, double& value) {
    const double limit = is_identity() ? kInfinity : kIntercepts.max_newton_step;
    const double step = std::clamp(target - value, -limit, limit);
    max_change_ = std::max(max_change_, std::abs(step) / std::sqrt(posterior_variance));
    value += step;
  }

  // Replaces the posteriors of the sums at the parents of `factor` by those at its own groups.
  void update_factor(const GroupLayout::Factor& factor, const std::vector<GroupEvidence>& evidence,
                     std::vector<EffectPrediction>& sums) {
    double& prior_variance = model_.factors_[factor.index].variance;
    Doubles& intercepts = intercepts_[factor.index];
    variances_[factor.index].resize(factor.group_count);
    std::vector<EffectPrediction> own_sums(factor.group_count);
    double sum_of_squares = 0;
    double parameter_count = 0;
    for (Index group = 0; group < factor.group_count; ++group) {
      const auto [score, precision] = evidence[group];
      const EffectPrediction& parent = sums[factor.parents[group]];
      const double shrinkage = 1 / (1 + prior_variance * precision);
      const double variance = prior_variance * shrinkage;
      move_towards(variance * (score - precision * parent.mean), variance, intercepts[group]);
      variances_[factor.index][group] = static_cast<float>(variance);
      own_sums[group] = {parent.mean + intercepts[group],
                         variance + square(shrinkage) * parent.variance};
      sum_of_squares += square(intercepts[group]);
      parameter_count += variance * precision * (1 - shrinkage * precision * parent.variance);
    }
    sums = std::move(own_sums);
    parameter_count_ += parameter_count;
    if (!estimates_variances_) return;
    const double estimate = parameter_count > kEpsilon ? sum_of_squares / parameter_count : 0;
    double max_variance = kInfinity;
    if (!is_identity()) max_variance = kIntercepts.max_link_variance;
    prior_variance = std::clamp(estimate, kIntercepts.min_variance, max_variance);
  }

  void update_chain(const GroupLayout::Chain& chain) {
    const Doubles old_sums = sum_intercepts(chain);
    const std::vector<std::vector<GroupEvidence>> evidence = collect_evidence(chain, old_sums);
    // The mean has a flat prior, or with a link a wide one, in case the rows are all of one class.
    const double prior_precision = is_identity() ? kEpsilon : 1 / kIntercepts.max_link_variance;
    const double mean_variance = 1 / (evidence.back()[0].precision + prior_precision);
    move_towards(evidence.back()[0].score * mean_variance, mean_variance, model_.mean_);
    std::vector<EffectPrediction> sums{{model_.mean_, mean_variance}};
    for (Index level = length(chain) - 1; level >= 0; --level)
      update_factor(chain[level], evidence[level], sums);
    for (Index row = 0; row < length(row_effects_); ++row) {
      const int group = layout_.keys.get_group(row, chain[0].index);
      row_effects_[row] += sums[group].mean - old_sums[group];
    }
  }

  // Counts may be overdispersed, and classes cannot be.
  void update_dispersion() {
    if (working_.link == Link::kLogit) return;
    double total_weight = 0;
    double squared_error = 0;
    double expected_error = 0;
    for (Index row = 0; row < length(row_effects_); ++row) {
      const WorkingDerivatives derivatives = working_.differentiate(row, row_effects_[row]);
      const double weight = working_.rows[row].weight;
      total_weight += weight;
      squared_error +=
          weight * compute_robust_weight(derivatives.residual) * square(derivatives.residual);
      expected_error += weight * derivatives.curvature;
    }
    expected_error *= std::max(total_weight - parameter_count_, 1.0) / total_weight;
    model_.dispersion_ =
        std::max(squared_error / expected_error, is_identity() ? kIntercepts.min_variance : 1);
  }

  const WorkingRows& working_;
  const GroupLayout& layout_;
  bool estimates_variances_;
  RandomIntercepts& model_;
  Doubles row_effects_;
  std::vector<Doubles> intercepts_;  // For each factor.
  std::vector<Floats> variances_;
  double max_change_ = 0;
  double parameter_count_ = 0;  // The effective number.
};

void RandomIntercepts::fit(const WorkingRows& working, const GroupLayout& layout,
                           const Runtime& runtime) {
  factors_.assign(layout.keys.get_factor_count(), {});
  for (const GroupLayout::Chain& chain : layout.chains) {
    for (const GroupLayout::Factor& factor : chain)
      factors_[factor.index].variance = kIntercepts.initial_variance;
  }
  Fitter(working, layout, /*estimates_variances=*/true, *this).run(runtime);
}

void RandomIntercepts::refit_intercepts(const WorkingRows& working, const GroupLayout& layout,
                                        const Runtime& runtime) {
  Fitter(working, layout, /*estimates_variances=*/false, *this).run(runtime);
}

EffectPrediction RandomIntercepts::predict(const RowKeys& keys, Index row) const {
  EffectPrediction effect{mean_};
  for (Index index = 0; index < length(factors_); ++index) {
    const FactorEffects& factor = factors_[index];
    const int group =
        index < keys.get_factor_count() ? keys.get_group(row, index) : RowKeys::kUnseen;
    const bool is_seen = group != RowKeys::kUnseen && group < factor.means.size();
    effect.mean += is_seen ? factor.means[group] : 0;
    effect.variance += is_seen ? factor.variances[group] : factor.variance;
  }
  effect.variance_ratio = 1 + effect.variance / dispersion_;
  effect.noise_fraction = 1 / effect.variance_ratio;
  return effect;
}

void RandomIntercepts::FactorEffects::serialize(Archive& archive) {
  archive.field("variance", variance);
  archive.field("means", means);
  archive.field("variances", variances, means.size());
}

void RandomIntercepts::serialize(Archive& archive) {
  archive.field("mean", mean_);
  archive.field("dispersion", dispersion_);
  archive.field("factors", factors_);
}

}  // namespace metatrees
