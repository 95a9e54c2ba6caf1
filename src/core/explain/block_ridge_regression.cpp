#include "explain/block_ridge_regression.h"

#include "common/dense.h"
#include "common/special.h"

namespace metatrees {
namespace {

// Numerical safeguards. The first is the prior precision of an unpenalised coefficient per unit of
// weight, for columns of order 1. The second bounds the residual sum of squares relative to y'Wy.
constexpr double kUnpenalisedPrecision = 1e-8;
constexpr double kMinRelativeSumOfSquares = 1e-14;

// The search for prior scales, chosen empirically. Grid point g has the scale
// kMinGridScale * exp(g * kLogGridStep) / sqrt(total weight).
constexpr double kMinGridScale = 0.02;
constexpr double kLogGridStep = 0.5;
constexpr int kMaxGridPoints = 40;
constexpr double kMaxLogPosteriorDrop = 10;  // The grid ends this far below the maximum.
constexpr int kCoordinateSweeps = 2;
constexpr double kUndersmoothingQuantile = 5.0 / 6;

constexpr Index kChunkRows = 256;

}  // namespace

BlockRidgeRegression::BlockRidgeRegression(const Doubles& design, const Doubles& y,
                                           const Doubles& weights,
                                           const std::vector<PriorBlock>& blocks) {
  for (const PriorBlock& block : blocks) coefficient_count_ += block.size;
  accumulate_normal_equations(design, y, weights);
  initialise_priors(blocks);
  if (sum_of_squares_ > 0) estimate_prior_scales(blocks);
  solve_coefficients();
}

// Each chunk of rows is transposed, so that an entry of X'WX is a dot product of contiguous values.
void BlockRidgeRegression::accumulate_normal_equations(const Doubles& design, const Doubles& y,
                                                       const Doubles& weights) {
  const Index width = coefficient_count_;
  gram_.resize(width * width);
  cross_products_.resize(width);
  Doubles chunk((width + 1) * kChunkRows);
  double* chunk_y = &chunk[width * kChunkRows];
  for (Index begin = 0; begin < length(y); begin += kChunkRows) {
    const Index row_count = std::min(kChunkRows, length(y) - begin);
    for (Index i = 0; i < row_count; ++i) {
      const double sqrt_weight = std::sqrt(weights[begin + i]);
      for (Index j = 0; j < width; ++j) {
        chunk[j * kChunkRows + i] = sqrt_weight * design[(begin + i) * width + j];
      }
      chunk_y[i] = sqrt_weight * y[begin + i];
      total_weight_ += weights[begin + i];
    }
    sum_of_squares_ += dot(chunk_y, chunk_y, row_count);
    for (Index j = 0; j < width; ++j) {
      cross_products_[j] += dot(&chunk[j * kChunkRows], chunk_y, row_count);
      for (Index k = 0; k <= j; ++k) {
        gram_[j * width + k] += dot(&chunk[j * kChunkRows], &chunk[k * kChunkRows], row_count);
        gram_[k * width + j] = gram_[j * width + k];
      }
    }
  }
}

void BlockRidgeRegression::initialise_priors(const std::vector<PriorBlock>& blocks) {
  likelihood_df_ = total_weight_;
  for (const PriorBlock& block : blocks) {
    const bool is_unpenalised = block.kind == PriorBlock::kUnpenalised;
    const double precision =
        is_unpenalised ? kUnpenalisedPrecision * total_weight_ : 1 / square(block.scale);
    const double bias_indicator = block.kind == PriorBlock::kUndersmoothed ? 0 : 1;
    prior_precisions_.insert(prior_precisions_.end(), block.size, precision);
    bias_indicators_.insert(bias_indicators_.end(), block.size, bias_indicator);
    if (is_unpenalised) likelihood_df_ -= block.size;
  }
  likelihood_df_ = std::max(likelihood_df_, 1.0);
}

// Updates one block's scale at a time, given the others.
void BlockRidgeRegression::estimate_prior_scales(const std::vector<PriorBlock>& blocks) {
  for (int sweep = 0; sweep < kCoordinateSweeps; ++sweep) {
    Index offset = 0;
    for (const PriorBlock& block : blocks) {
      const bool undersmooth = block.kind == PriorBlock::kUndersmoothed;
      if ((undersmooth || block.kind == PriorBlock::kEstimated) && block.size > 0) {
        const double scale =
            estimate_prior_scale(marginalise_other_blocks(offset, block.size), undersmooth);
        std::fill_n(&prior_precisions_[offset], block.size, 1 / square(scale));
      }
      offset += block.size;
    }
  }
}

// The block holds the coefficients from `offset` to `offset + block_size`.
BlockRidgeRegression::MarginalBlock BlockRidgeRegression::marginalise_other_blocks(
    Index offset, Index block_size) const {
  const Index width = coefficient_count_;
  const Index other_count = width - block_size;
  const auto get_other_index = [&](Index k) { return k < offset ? k : k + block_size; };
  // Row k of `projections` belongs to the block's column k, and the last row to the response.
  const Index response_row = block_size;
  Doubles projections((block_size + 1) * other_count);
  Doubles other_factor(other_count * other_count);
  for (Index j = 0; j < other_count; ++j) {
    const Index column = get_other_index(j);
    for (Index k = 0; k <= j; ++k) {
      other_factor[j * other_count + k] = gram_[column * width + get_other_index(k)];
    }
    other_factor[j * other_count + j] += prior_precisions_[column];
    for (Index k = 0; k < block_size; ++k) {
      projections[k * other_count + j] = gram_[column * width + offset + k];
    }
    projections[response_row * other_count + j] = cross_products_[column];
  }
  factorise_cholesky(other_factor.data(), other_count);
  for (Index k = 0; k <= response_row; ++k) {
    solve_lower(other_factor.data(), other_count, &projections[k * other_count]);
  }
  const auto dot_projections = [&](Index j, Index k) {
    return dot(&projections[j * other_count], &projections[k * other_count], other_count);
  };

  MarginalBlock block;
  block.size = block_size;
  block.gram.resize(block_size * block_size);
  block.cross_products.resize(block_size);
  for (Index j = 0; j < block_size; ++j) {
    block.cross_products[j] = cross_products_[offset + j] - dot_projections(j, response_row);
    for (Index k = 0; k <= j; ++k) {
      block.gram[j * block_size + k] =
          gram_[(offset + j) * width + offset + k] - dot_projections(j, k);
    }
  }
  block.sum_of_squares = sum_of_squares_ - dot_projections(response_row, response_row);
  return block;
}

// The unnormalised log posterior density of log s, for s = `scale`. With S the Schur complement and
// R the penalised sum of squares, the log marginal likelihood is -log|I + s^2 S| / 2 - df log(R)
// / 2. A half-Cauchy prior on s gives log s a density proportional to s / (1 + s^2).
double BlockRidgeRegression::compute_log_posterior(const MarginalBlock& block, double scale) const {
  const Index size = block.size;
  Doubles factor = block.gram;
  for (Index j = 0; j < size; ++j) factor[j * size + j] += 1 / square(scale);
  factorise_cholesky(factor.data(), size);
  Doubles projection = block.cross_products;
  solve_lower(factor.data(), size, projection.data());
  const double penalised_sum_of_squares =
      std::max(block.sum_of_squares - dot(projection.data(), projection.data(), size),
               kMinRelativeSumOfSquares * sum_of_squares_);
  double log_posterior = std::log(scale / (1 + square(scale))) -
                         likelihood_df_ / 2 * std::log(penalised_sum_of_squares);
  for (Index j = 0; j < size; ++j) log_posterior -= std::log(scale * factor[j * size + j]);
  return log_posterior;
}

// Returns a posterior quantile of the block's scale, interpolated on a logarithmic grid.
double BlockRidgeRegression::estimate_prior_scale(const MarginalBlock& block,
                                                  bool undersmooth) const {
  const auto get_grid_scale = [&](double position) {
    return kMinGridScale * std::exp(position * kLogGridStep) / std::sqrt(total_weight_);
  };
  Doubles posterior;  // Logarithms, until they are normalised.
  double max_log_posterior = -kInfinity;
  for (int g = 0; g < kMaxGridPoints; ++g) {
    posterior.push_back(compute_log_posterior(block, get_grid_scale(g)));
    max_log_posterior = std::max(max_log_posterior, posterior.back());
    if (!(posterior.back() > max_log_posterior - kMaxLogPosteriorDrop)) break;
  }
  // The first grid point represents a scale of 0. It gets half of the total prior mass of the grid,
  // which is pi / (2 kLogGridStep).
  if (undersmooth) posterior[0] += std::log1p(kPi / (4 * kLogGridStep * get_grid_scale(0)));
  softmax(posterior);

  Index index = 0;
  double remaining_probability = undersmooth ? kUndersmoothingQuantile : 0.5;
  while (index + 1 < length(posterior) && remaining_probability > posterior[index]) {
    remaining_probability -= posterior[index];
    index += 1;
  }
  return get_grid_scale(index - 0.5 + remaining_probability / posterior[index]);
}

void BlockRidgeRegression::solve_coefficients() {
  const Index width = coefficient_count_;
  cholesky_factor_ = gram_;
  for (Index j = 0; j < width; ++j) cholesky_factor_[j * width + j] += prior_precisions_[j];
  factorise_cholesky(cholesky_factor_.data(), width);
  coefficients_ = solve_precision(cross_products_);
  // The effective number of coefficients is trace(A^-1 X'WX) = trace(I - A^-1 P).
  residual_df_ = total_weight_;
  for (Index j = 0; j < width; ++j) {
    Doubles basis_vector(width);
    basis_vector[j] = 1;
    residual_df_ -= 1 - prior_precisions_[j] * compute_leverage(std::move(basis_vector));
  }
  penalised_sum_of_squares_ =
      std::max(sum_of_squares_ - dot(coefficients_.data(), cross_products_.data(), width),
               kMinRelativeSumOfSquares * sum_of_squares_);
}

Doubles BlockRidgeRegression::solve_precision(Doubles contrast) const {
  const Index width = coefficient_count_;
  solve_lower(cholesky_factor_.data(), width, contrast.data());
  for (Index i = width - 1; i >= 0; --i) {
    contrast[i] /= cholesky_factor_[i * width + i];
    for (Index j = 0; j < i; ++j) contrast[j] -= cholesky_factor_[i * width + j] * contrast[i];
  }
  return contrast;
}

double BlockRidgeRegression::compute_leverage(Doubles contrast) const {
  solve_lower(cholesky_factor_.data(), coefficient_count_, contrast.data());
  return dot(contrast.data(), contrast.data(), coefficient_count_);
}

double BlockRidgeRegression::compute_bias_variance(const Doubles& solved_contrast) const {
  double relative_variance = 0;
  for (Index j = 0; j < coefficient_count_; ++j) {
    relative_variance += bias_indicators_[j] * prior_precisions_[j] * square(solved_contrast[j]);
  }
  return relative_variance * get_noise_variance();
}

}  // namespace metatrees
