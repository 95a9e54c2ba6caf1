#include "learners/sparse_linear/spike_slab_sampler.h"

#include "learners/sparse_linear/panel_design.h"
#include "learners/sparse_linear/proposal.h"

#define METATREES_KERNELS "learners/sparse_linear/spike_slab_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {
namespace {

// Returns an index, and overwrites `log_weights`. At least one of them must be finite.
Index draw_from_log_weights(Doubles& log_weights, Random& random) {
  constexpr double kMinLogRatio = -30;  // Saves the exponentials of negligible weights.
  const double max_log_weight = *std::max_element(log_weights.begin(), log_weights.end());
  double total = 0;
  for (double& value : log_weights) {
    if (value - max_log_weight > kMinLogRatio)
      total += std::exp(static_cast<float>(value - max_log_weight));
    value = total;
  }
  return random.categorical_from_cumulative(log_weights);
}

// The loss at the scores of one state of the chain. The derivatives include the rows' weights.
struct LossExpansion {
  Floats scores;              // Rows by outputs.
  Floats negative_gradients;  // Outputs by rows.
  Floats curvatures;          // Outputs by rows.
  double loss = 0;
};

// The chain's state for one output.
struct OutputChain {
  double null_variance = 1;
  double dispersion = 1;
  SpikeSlab prior;
  double intercept = 0;  // Relative to the null score.
  Floats coefficients;
  // Sums over the recorded sweeps.
  double intercept_sum = 0;
  Floats coefficient_sums;
};

class SpikeSlabSampler {
 public:
  SpikeSlabSampler(const LearnerInputs& inputs, Span<const int> rows, const Random& random)
      : response_(inputs.data.response),
        likelihood_(inputs.likelihood),
        rows_(rows),
        random_(random),
        layout_(inputs.data.level_counts),
        design_(inputs.data, layout_, rows),
        output_count_(inputs.null_scores.size),
        chains_(output_count_),
        row_gradient_(output_count_),
        row_curvature_(output_count_) {
    double total_weight = 0;
    for (const int row : rows) {
      weights_.push_back(static_cast<float>(response_.get_weight(row)));
      total_weight += weights_.back();
      current_.scores.insert(current_.scores.end(), inputs.null_scores.begin(),
                             inputs.null_scores.end());
    }
    current_.negative_gradients.resize(current_.scores.size());
    current_.curvatures.resize(current_.scores.size());
    expand_loss(current_);
    proposed_ = current_;
    reduced_ = current_;

    constexpr double kMinNullVariance = 1e-6;  // Keeps the priors proper for a constant response.
    for (Index output = 0; output < output_count_; ++output) {
      OutputChain& chain = chains_[output];
      const double curvature = compute_intercept_derivatives(current_, output).curvature;
      const double variance = sum_squared_gradients(output) * total_weight / square(curvature);
      chain.null_variance = std::clamp(variance, kMinNullVariance, kSparseLinear.max_null_variance);
      chain.coefficients.resize(design_.get_column_count());
      chain.coefficient_sums.resize(design_.get_column_count());
    }
    const double max_size = kSparseLinear.max_inclusion_probability * get_candidate_count();
    double size = kSparseLinear.min_model_size;
    while (size < max_size) {
      model_sizes_.push_back(size);
      size *= kSparseLinear.model_size_grid_ratio;
    }
    for (Index output = 0; output < output_count_; ++output) select_initial_columns(output);
  }

  double get_work() const { return work_; }

  void run_sweep(bool is_recorded) {
    for (Index output = 0; output < output_count_; ++output) {
      update_dispersion(output);
      update_prior(chains_[output]);
      update_intercept(output);
      swap_column(output);
      for (Index first = 0; first < design_.get_column_count(); first += kPanelWidth)
        update_panel(output, first, is_recorded);
      if (is_recorded) chains_[output].intercept_sum += chains_[output].intercept;
      work_ += static_cast<double>(rows_.size * design_.get_column_count());
    }
    if (is_recorded) ++recorded_sweep_count_;
  }

  Floats compute_mean_coefficients() const {
    Floats coefficients;
    for (const OutputChain& chain : chains_) {
      double intercept = chain.intercept_sum / recorded_sweep_count_;
      for (Index j = 0; j < layout_.get_intercept_index(); ++j) {
        const double coefficient = chain.coefficient_sums[j] / recorded_sweep_count_;
        coefficients.push_back(static_cast<float>(coefficient));
        intercept -= design_.get_column_mean(j) * coefficient;
      }
      coefficients.push_back(static_cast<float>(intercept));
    }
    return coefficients;
  }

 private:
  double get_candidate_count() const {
    return static_cast<double>(std::max<Index>(design_.get_active_column_count(), 1));
  }

  // Fills the rest of `expansion` from its scores.
  void expand_loss(LossExpansion& expansion) {
    double loss = 0;
    for (Index i = 0; i < rows_.size; ++i) {
      loss += weights_[i] * likelihood_.compute_loss(response_, rows_[i],
                                                     &expansion.scores[i * output_count_],
                                                     row_gradient_.data(), row_curvature_.data());
      for (Index output = 0; output < output_count_; ++output) {
        expansion.negative_gradients[output * rows_.size + i] = weights_[i] * row_gradient_[output];
        expansion.curvatures[output * rows_.size + i] = weights_[i] * row_curvature_[output];
      }
    }
    expansion.loss = loss;
    work_ += kSparseLinear.work_per_loss * static_cast<double>(rows_.size * output_count_);
  }

  // `column` has a value for each row, `stride` apart.
  CoefficientDerivatives compute_derivatives(const LossExpansion& expansion, Index output,
                                             const float* column, Index stride) const {
    CoefficientDerivatives derivatives;
    for (Index i = 0; i < rows_.size; ++i) {
      const float x = column[i * stride];
      derivatives.negative_gradient += x * expansion.negative_gradients[output * rows_.size + i];
      derivatives.curvature += x * x * expansion.curvatures[output * rows_.size + i];
    }
    return derivatives;
  }
  CoefficientDerivatives compute_intercept_derivatives(const LossExpansion& expansion,
                                                       Index output) const {
    return compute_derivatives(expansion, output, &kInterceptValue, 0);
  }

  PanelProposals compute_panel_proposals(const LossExpansion& expansion, Index output,
                                         Index first_column) const {
    const OutputChain& chain = chains_[output];
    PanelProposals proposals;
    METATREES_KERNEL(compute_panel_proposals)
    (design_.get_column(first_column), rows_.size,
     &expansion.negative_gradients[output * rows_.size], &expansion.curvatures[output * rows_.size],
     &chain.coefficients[first_column], chain.prior, chain.dispersion, proposals);
    return proposals;
  }

  // Sets `result` to the expansion at the scores of `start` plus `step` times `column`.
  void expand_after_step(const LossExpansion& start, Index output, const float* column,
                         Index stride, float step, LossExpansion& result) {
    result.scores = start.scores;
    for (Index i = 0; i < rows_.size; ++i)
      result.scores[i * output_count_ + output] += step * column[i * stride];
    expand_loss(result);
  }

  // `log_ratio` has the terms of the acceptance ratio other than the likelihood's.
  bool try_accept_proposal(double dispersion, double log_ratio) {
    if (!random_.accept_metropolis((current_.loss - proposed_.loss) / dispersion + log_ratio))
      return false;
    std::swap(current_, proposed_);
    return true;
  }

  // Weighted. For an identity link this is the residual sum of squares.
  double sum_squared_gradients(Index output) const {
    double sum = 0;
    for (Index i = 0; i < rows_.size; ++i) {
      if (weights_[i] > 0)
        sum += square(current_.negative_gradients[output * rows_.size + i]) / weights_[i];
    }
    return sum;
  }

  // Draws the noise variance of an identity link. Other links get the moment estimate of
  // quasi-likelihood (Wedderburn, 1974), at least 1, so that overdispersion is not taken for
  // signal.
  void update_dispersion(Index output) {
    OutputChain& chain = chains_[output];
    const double sum_of_squares = sum_squared_gradients(output);
    const double curvature = compute_intercept_derivatives(current_, output).curvature;
    if (likelihood_.get_link() != Link::kIdentity) {
      chain.dispersion = std::max(sum_of_squares / curvature, 1.0);
      return;
    }
    const double chi_squared = 2 * random_.gamma((curvature + 1) / 2);
    chain.dispersion =
        (sum_of_squares + kSparseLinear.noise_fraction * chain.null_variance) / chi_squared;
  }

  // Draws the expected model size with the slab variance integrated out, and then that variance.
  void update_prior(OutputChain& chain) {
    double included_count = 0;
    double sum_of_squares = 0;
    for (const float coefficient : chain.coefficients) {
      if (coefficient == 0) continue;
      ++included_count;
      sum_of_squares += square(coefficient);
    }
    const double candidate_count = get_candidate_count();
    const double prior_df = kSparseLinear.signal_df;
    const double posterior_df = prior_df + included_count;
    const double signal_sum_of_squares =
        prior_df * kSparseLinear.signal_fraction * chain.null_variance;
    size_log_weights_.clear();
    for (const double size : model_sizes_) {
      const double log_size = std::log(size);
      const double log_prior =
          log_size -
          size / kSparseLinear.mean_model_size;  // A cell's width is proportional to its size.
      const double log_inclusion =
          included_count * log_size +
          (candidate_count - included_count) * std::log1p(-size / candidate_count);
      const double log_slab =
          -(prior_df * log_size +
            posterior_df * std::log(signal_sum_of_squares / size + sum_of_squares)) /
          2;
      size_log_weights_.push_back(log_prior + log_inclusion + log_slab);
    }
    const double size = model_sizes_[draw_from_log_weights(size_log_weights_, random_)];
    chain.prior.log_odds = std::log(size / (candidate_count - size));
    chain.prior.precision =
        2 * random_.gamma(posterior_df / 2) / (signal_sum_of_squares / size + sum_of_squares);
  }

  // The intercept has a flat prior.
  void update_intercept(Index output) {
    OutputChain& chain = chains_[output];
    const auto compute_step_proposal = [&](const LossExpansion& expansion) {
      const CoefficientDerivatives derivatives = compute_intercept_derivatives(expansion, output);
      SpikeSlab proposal;
      proposal.mean = derivatives.negative_gradient / derivatives.curvature;
      proposal.precision = derivatives.curvature / chain.dispersion;
      return proposal;
    };
    const SpikeSlab forward = compute_step_proposal(current_);
    const auto step = static_cast<float>(forward.draw_from_slab(random_));
    expand_after_step(current_, output, &kInterceptValue, 0, step, proposed_);
    const SpikeSlab reverse = compute_step_proposal(proposed_);
    const double log_ratio =
        reverse.compute_slab_log_density(-step) - forward.compute_slab_log_density(step);
    if (try_accept_proposal(chain.dispersion, log_ratio)) chain.intercept += step;
  }

  // Proposes a value from the slab if `is_included`, and otherwise 0. Returns whether it is
  // accepted.
  bool try_update_coefficient(Index output, Index column, CoefficientDerivatives derivatives,
                              bool is_included) {
    OutputChain& chain = chains_[output];
    const float old_value = chain.coefficients[column];
    const SpikeSlab forward =
        compute_proposal(chain.prior, chain.dispersion, derivatives, old_value);
    const float new_value = is_included ? static_cast<float>(forward.draw_from_slab(random_)) : 0;
    const float* x = design_.get_column(column);
    expand_after_step(current_, output, x, kPanelWidth, new_value - old_value, proposed_);
    const SpikeSlab reverse =
        compute_proposal(chain.prior, chain.dispersion,
                         compute_derivatives(proposed_, output, x, kPanelWidth), new_value);
    const double log_prior_ratio =
        chain.prior.compute_log_density(new_value) - chain.prior.compute_log_density(old_value);
    const double log_proposal_ratio =
        reverse.compute_log_density(old_value) - forward.compute_log_density(new_value);
    if (!try_accept_proposal(chain.dispersion, log_prior_ratio + log_proposal_ratio)) return false;
    chain.coefficients[column] = new_value;
    return true;
  }

  // Most coefficients are 0 and stay 0, so a panel's proposals are computed together, and again
  // only after a change.
  void update_panel(Index output, Index first_column, bool is_recorded) {
    OutputChain& chain = chains_[output];
    PanelProposals proposals;
    bool is_stale = true;
    for (Index lane = 0; lane < kPanelWidth; ++lane) {
      const Index column = first_column + lane;
      if (!design_.is_active(column)) continue;
      if (is_stale) {
        proposals = compute_panel_proposals(current_, output, first_column);
        is_stale = false;
      }
      const float probability = proposals.inclusion_probabilities[lane];
      if (is_recorded) chain.coefficient_sums[column] += probability * proposals.slab_means[lane];
      const bool is_included = random_.uniform() < probability;
      if (!is_included && chain.coefficients[column] == 0) continue;
      is_stale =
          try_update_coefficient(output, column, proposals.get_derivatives(lane), is_included);
    }
  }

  // Sets `column_weights_` to the log odds of including each excluded column, given `expansion`,
  // and to minus infinity for the other columns.
  void compute_entry_log_odds(const LossExpansion& expansion, Index output) {
    column_weights_.assign(design_.get_column_count(), -kInfinity);
    for (Index first = 0; first < design_.get_column_count(); first += kPanelWidth) {
      const PanelProposals proposals = compute_panel_proposals(expansion, output, first);
      for (Index column = first; column < first + kPanelWidth; ++column) {
        if (design_.is_active(column) && chains_[output].coefficients[column] == 0)
          column_weights_[column] = proposals.log_odds[column - first];
      }
    }
    work_ += static_cast<double>(rows_.size * design_.get_column_count());
  }

  // Forward selection, for the initial state. A sweep from the empty model would instead include
  // the first of several correlated columns.
  void select_initial_columns(Index output) {
    for (int step = 0; step < kSparseLinear.max_initial_model_size; ++step) {
      update_dispersion(output);
      update_prior(chains_[output]);
      compute_entry_log_odds(current_, output);
      const Index column = std::max_element(column_weights_.begin(), column_weights_.end()) -
                           column_weights_.begin();
      if (!(column_weights_[column] > 0)) return;
      try_update_coefficient(
          output, column,
          compute_derivatives(current_, output, design_.get_column(column), kPanelWidth), true);
    }
  }

  // Proposes to replace an included column by any excluded one, in proportion to its odds. Updates
  // of single coefficients rarely exchange correlated columns. The column to replace is drawn in
  // proportion to its squared coefficient.
  void swap_column(Index output) {
    OutputChain& chain = chains_[output];
    column_weights_.clear();
    double sum_of_squares = 0;
    for (const float coefficient : chain.coefficients) {
      sum_of_squares += square(coefficient);
      column_weights_.push_back(sum_of_squares);
    }
    if (!(sum_of_squares > 0)) return;
    const Index old_column = random_.categorical_from_cumulative(column_weights_);
    const float old_value = chain.coefficients[old_column];
    chain.coefficients[old_column] = 0;
    expand_after_step(current_, output, design_.get_column(old_column), kPanelWidth, -old_value,
                      reduced_);

    compute_entry_log_odds(reduced_, output);
    const Index new_column = draw_from_log_weights(column_weights_, random_);
    const auto compute_entry_proposal = [&](Index column) {
      const float* x = design_.get_column(column);
      return compute_proposal(chain.prior, chain.dispersion,
                              compute_derivatives(reduced_, output, x, kPanelWidth), 0);
    };
    const SpikeSlab forward = compute_entry_proposal(new_column);
    const SpikeSlab reverse = compute_entry_proposal(old_column);
    const auto new_value = static_cast<float>(forward.draw_from_slab(random_));
    expand_after_step(reduced_, output, design_.get_column(new_column), kPanelWidth, new_value,
                      proposed_);

    // Both directions draw a column given the same reduced state, so the sum of the odds cancels.
    const double log_prior_ratio = chain.prior.compute_slab_log_density(new_value) -
                                   chain.prior.compute_slab_log_density(old_value);
    const double log_reverse_entry = reverse.log_odds + reverse.compute_slab_log_density(old_value);
    const double log_forward_entry = forward.log_odds + forward.compute_slab_log_density(new_value);
    const double new_sum_of_squares =
        std::max(sum_of_squares - square(old_value), 0.0) + square(new_value);
    const double log_removal_ratio = std::log(square(new_value) / new_sum_of_squares) -
                                     std::log(square(old_value) / sum_of_squares);
    if (try_accept_proposal(chain.dispersion, log_prior_ratio + log_reverse_entry -
                                                  log_forward_entry + log_removal_ratio)) {
      chain.coefficients[new_column] = new_value;
    } else {
      chain.coefficients[old_column] = old_value;
    }
  }

  static constexpr float kInterceptValue = 1;

  const Response& response_;
  const Likelihood& likelihood_;
  Span<const int> rows_;
  Random random_;
  LinearModelLayout layout_;
  PanelDesign design_;
  Index output_count_;
  Floats weights_;
  Doubles model_sizes_;

  std::vector<OutputChain> chains_;
  LossExpansion current_;
  double recorded_sweep_count_ = 0;
  double work_ = 0;

  // Buffers that are reused between updates.
  LossExpansion proposed_;
  LossExpansion reduced_;  // Without the column that a swap replaces.
  Doubles column_weights_;
  Floats row_gradient_;
  Floats row_curvature_;
  Doubles size_log_weights_;
};

}  // namespace

Floats estimate_spike_slab_coefficients(const LearnerInputs& inputs, Span<const int> rows,
                                        ChainLength chain_length, const Random& random,
                                        const Runtime& runtime) {
  SpikeSlabSampler sampler(inputs, rows, random);
  double progress = 0;
  for (int sweep_count = 1;; ++sweep_count) {
    runtime.check_cancelled();
    const bool is_recorded = progress >= kSparseLinear.burn_in_fraction;
    sampler.run_sweep(is_recorded);
    const double cost = std::max(sweep_count / chain_length.max_sweep_count,
                                 sampler.get_work() / chain_length.max_work);
    progress = std::min(sweep_count / chain_length.min_sweep_count, cost);
    if (is_recorded && progress >= 1) return sampler.compute_mean_coefficients();
  }
}

}  // namespace metatrees
