// Linear-regression leaves for standardised outcomes. Each node fits its ancestors' residuals, so a
// node's Student component is located at the sum of the fits along its path, with its own scale.
#include "common/special.h"
#include "learners/meta_trees/node_regression.h"
#include "learners/meta_trees/path_regression.h"
#include "learners/meta_trees/split_evidence.h"
#include "likelihoods/gaussian.h"

namespace metatrees {
namespace {

// Numerical guards: they keep a scale matrix positive definite.
constexpr double kMinLeafVariance = 1e-12;
constexpr double kDiagonalInflation = 1 + 1e-6;

class GaussianLeafModel : public LeafModel {
 public:
  GaussianLeafModel(const GaussianLikelihood& likelihood,
                    const MetaTreeHyperparameters& hyperparameters)
      : likelihood_(likelihood),
        hyperparameters_(hyperparameters),
        outcome_count_(likelihood.get_output_count()),
        regression_(outcome_count_, hyperparameters),
        scratch_(4 * outcome_count_) {}

  void start_tree(const TreeGrowingTask& task, const Subsample& sample) override {
    sample_ = &sample;
    regression_.residuals.clear();
    for (const int row : sample.rows) {
      for (Index d = 0; d < outcome_count_; ++d)
        regression_.residuals.push_back(likelihood_.standardise(task.data.response, row, d));
    }
    regression_.search_residuals.resize(sample.rows.size());
    regression_.allows_slope.assign(sample.row_stride, 0);
    for (Index j = 0; j < length(sample.features); ++j) {
      const int feature = sample.features[j];
      const bool is_regressor =
          feature < task.data.feature_count && task.data.allows_slope[feature] != 0;
      regression_.allows_slope[j] = is_regressor || task.has_default_regressors ? 1 : 0;
    }
    prior_scales_ = likelihood_.get_root_prior().scale;
    for (Index i = 0; i < length(prior_scales_); ++i) {
      prior_scales_[i] /= likelihood_.get_score_scale(i / outcome_count_).unit;
      prior_scales_[i] /= likelihood_.get_score_scale(i % outcome_count_).unit;
    }

    const auto row_count = static_cast<double>(sample.rows.size());
    const double min_weight =
        std::round(std::sqrt(row_count / hyperparameters_.child_weight_row_count));
    search_prior_.shape = static_cast<float>(hyperparameters_.child_df / 2);
    search_prior_.slope_precision = static_cast<float>(hyperparameters_.child_slope_precision);
    search_prior_.min_child_weight =
        static_cast<float>(std::max(min_weight, hyperparameters_.min_child_weight));
  }

  double fit_node(const NodeRows& node, int depth, LeafModelBuffers& models,
                  std::vector<SlopeGain>& slope_gains) override {
    const Index cell_count = outcome_count_ * outcome_count_;
    prior_scales_.resize(std::max(length(prior_scales_), (depth + 2) * cell_count));
    const double* scale = &prior_scales_[depth * cell_count];
    const RegressionPrior prior = depth == 0 ? make_root_prior(scale) : make_child_prior(scale);
    const double log_evidence = regression_.fit(*sample_, node, prior, models);
    regression_.subtract_fit(node);
    node_columns_ = regression_.get_columns();
    node_weight_ = regression_.get_row_weight();
    for (Index j = 0; j < length(node_columns_); ++j)
      slope_gains.push_back(
          {sample_->features[node_columns_[j]], regression_.compute_slope_gain(j)});

    double* child_scale = &prior_scales_[(depth + 1) * cell_count];
    const double factor = hyperparameters_.child_variance_ratio * hyperparameters_.child_df;
    for (Index i = 0; i < cell_count; ++i)
      child_scale[i] = factor * regression_.get_residual_covariance()[i];
    for (Index i = 0; i < cell_count; i += outcome_count_ + 1)
      child_scale[i] = child_scale[i] * kDiagonalInflation + kMinLeafVariance;
    return outcome_count_ == 1 ? try_fit_modes(node, *child_scale, log_evidence, models)
                               : log_evidence;
  }

  // Several outcomes are searched along one random direction.
  bool score_splits(const NodeRows& node, int depth, const float* thresholds, Random& random,
                    float* scores) override {
    if (node_weight_ < 2 * kChildWeightTolerance * search_prior_.min_child_weight) return false;
    const Index count = outcome_count_;
    const double* scale = &prior_scales_[(depth + 1) * count * count];
    double* direction = scratch_.data();
    for (Index d = 0; d < count; ++d)
      direction[d] = count == 1 ? 1 : random.normal() / std::sqrt(scale[d * (count + 1)]);
    double variance = 0;
    for (Index d = 0; d < count; ++d) {
      for (Index e = 0; e < count; ++e)
        variance += direction[d] * direction[e] * scale[d * count + e];
    }
    const double inverse_scale = 1 / std::sqrt(variance);
    double sum_of_squares = 0;
    for (const int row : node.rows) {
      double projection = 0;
      for (Index d = 0; d < count; ++d)
        projection += direction[d] * regression_.residuals[row * count + d];
      regression_.search_residuals[row] = static_cast<float>(projection * inverse_scale);
      sum_of_squares += projection * projection;
    }
    sums_.resize((kCandidateCount + 1) * kLineSumCount * node.row_stride);
    accumulate_line_sums(node, sample_->weights.data(), regression_.search_residuals.data(),
                         thresholds, kCandidateCount + 1, sums_.data());
    compute_line_evidence(sums_.data(), node.row_stride, regression_.allows_slope.data(),
                          search_prior_, scores);
    return sum_of_squares > kMinLeafVariance;
  }

  // Each child regresses on the candidates' columns and the node's own regressors.
  bool rescore_splits(const NodeRows& node, SplitCandidate* candidates) override {
    if (node.rows.size < hyperparameters_.min_rescoring_row_count) return false;
    std::vector<int>& columns = rescoring_columns_;
    columns.clear();
    const auto add_column = [&](int column) {
      const bool is_new = std::find(columns.begin(), columns.end(), column) == columns.end();
      if (is_new && regression_.allows_slope[column] > 0 && length(columns) < kMaxRegressorCount)
        columns.push_back(column);
    };
    for (Index c = 0; c < kCandidateCount; ++c) add_column(candidates[c].column);
    for (const int column : node_columns_) add_column(column);
    compute_regression_evidence(node, sample_->weights.data(), regression_.search_residuals.data(),
                                columns, search_prior_, rescoring_scratch_, candidates);
    return true;
  }

  // A regression's address depends on its header, so all headers are requested first.
  void prefetch_parameters(Span<const TreeTraversal> traversals) const override {
    constexpr Index kFloatsPerCacheLine = 16;
    for (const TreeTraversal& traversal : traversals) {
      for (const PathNode& node : traversal.get_path())
        __builtin_prefetch(&traversal.get_tree().regression_headers[node.model]);
    }
    for (const TreeTraversal& traversal : traversals) {
      for (const PathNode& node : traversal.get_path()) {
        const RegressionView regression(traversal.get_tree(), node.model, {outcome_count_});
        __builtin_prefetch(regression.parameters);
        __builtin_prefetch(regression.parameters + kFloatsPerCacheLine);
        __builtin_prefetch(regression.features.data);
      }
    }
  }

  void add_components(const TreeTraversal& traversal, bool is_mean, double weight,
                      TreeComponents& out) override {
    const TreeArrays& tree = traversal.get_tree();
    const RegressionLayout layout{outcome_count_};
    double* path_sums = scratch_.data();
    double* mode_sums = path_sums + 2 * outcome_count_;
    for (Index i = 0; i < 2 * outcome_count_; ++i) path_sums[i] = 0;
    const PathNode* first_pending = traversal.get_path().begin();
    for (const PathNode& node : traversal.get_path()) {
      if (node.weight == 0) continue;
      add_path_regressions(traversal, {first_pending, &node + 1 - first_pending}, layout,
                           hyperparameters_, path_sums);
      first_pending = &node + 1;
      const RegressionView regression(tree, node.model, layout);
      if (!regression.is_bimodal || is_mean) {
        add_student(regression, path_sums, is_mean, weight * node.weight, out.mixture);
        out.is_mode.push_back(0);
        continue;
      }
      const float total_weight = RegressionView(tree, node.model + 1, layout).get_row_weight() +
                                 RegressionView(tree, node.model + 2, layout).get_row_weight();
      for (const int model : {node.model + 1, node.model + 2}) {
        const RegressionView mode(tree, model, layout);
        const PathNode mode_node{model, 0};
        std::copy_n(path_sums, 2 * outcome_count_, mode_sums);
        add_path_regressions(traversal, {&mode_node, 1}, layout, hyperparameters_, mode_sums);
        const double mode_weight = weight * node.weight * mode.get_row_weight() / total_weight;
        add_student(mode, mode_sums, is_mean, mode_weight, out.mixture);
        out.is_mode.push_back(1);
      }
    }
  }

  void compute_scores(const Mixture& components, Span<const double> /*smoothing*/,
                      float /*pilot_score*/, float* scores) const override {
    for (Index d = 0; d < outcome_count_; ++d) {
      double mean = 0;
      for (Index c = 0; c < components.size(); ++c)
        mean += components.weights[c] * components[c][1 + d];
      scores[d] = static_cast<float>(mean);
    }
  }

  std::vector<int> get_regressors(const TreeArrays& tree, int model) const override {
    const RegressionView regression(tree, model, {outcome_count_});
    return {regression.features.begin(), regression.features.end()};
  }

 private:
  RegressionPrior make_root_prior(const double* scale) const {
    const GaussianRootPrior& root = likelihood_.get_root_prior();
    return {root.kappa, hyperparameters_.root_slope_precision, root.df, scale};
  }
  RegressionPrior make_child_prior(const double* scale) const {
    constexpr double kInterceptPrecision = 1;  // As split_evidence.h assumes.
    const double df = hyperparameters_.child_df + static_cast<double>(outcome_count_ - 1);
    return {kInterceptPrecision, hyperparameters_.child_slope_precision, df, scale};
  }

  // `sums` is as in add_path_regressions().
  void add_student(const RegressionView& regression, const double* sums, bool is_mean,
                   double weight, Mixture& out) const {
    const Index count = outcome_count_;
    double* parameters =
        out.add_component(ComponentFamily::kStudent, count_student_parameters(count), weight);
    double* locations = parameters + 1;
    double* squared_scale = locations + count;
    parameters[0] = hyperparameters_.child_df + regression.get_row_weight();
    // The fraction of the predictive variance that is the variance of the mean.
    const auto term_count = static_cast<double>(1 + regression.features.size);
    const double fraction =
        is_mean ? term_count / (term_count + regression.get_row_weight() + 1) : 1;
    const float* stored_scale = regression.parameters + RegressionLayout{count}.get_scale_offset();
    for (Index i = 0; i < count * count; ++i) squared_scale[i] = fraction * stored_scale[i];
    for (Index d = 0; d < count; ++d) {
      locations[d] = sums[d];
      double& diagonal = squared_scale[d * (count + 1)];
      diagonal = diagonal * kDiagonalInflation + square(sums[count + d]);
    }
  }

  // The residual that separates two modes, from the sample moments; NaN if they suggest one mode.
  double find_antimode(const NodeRows& node) const {
    const RowIndices rows = node.head(hyperparameters_.max_search_row_count).rows;
    double m2 = 0;
    double m3 = 0;
    double m4 = 0;
    for (const int row : rows) {
      const double residual = regression_.residuals[row];
      m2 += square(residual);
      m3 += square(residual) * residual;
      m4 += square(square(residual));
    }
    const bool is_bimodal = static_cast<double>(rows.size) * (m4 * m2 - m3 * m3) <
                            hyperparameters_.max_bimodal_kurtosis * m2 * m2 * m2;
    return is_bimodal && m2 >= kMinLeafVariance ? m3 / (2 * m2) : kNaN;
  }

  // No split separates two groups that share their features, so a node with bimodal residuals also
  // tries a regression for each mode. Their evidence includes the beta-binomial probability of the
  // assignment of rows to modes. Returns the log evidence of the better model.
  double try_fit_modes(const NodeRows& node, double child_scale, double log_evidence,
                       LeafModelBuffers& models) {
    if (node.rows.size < hyperparameters_.min_bimodal_row_count) return log_evidence;
    const double antimode = find_antimode(node);
    if (std::isnan(antimode)) return log_evidence;
    mode_rows_.assign(node.rows.begin(), node.rows.end());
    mode_rows_.resize(2 * node.rows.size);  // The second half is scratch space.
    const RowIndices rows = RowIndices(mode_rows_).head(node.rows.size);
    const Index lower_count = partition_rows(
        rows, rows.end(), [&](int row) { return regression_.residuals[row] < antimode; });
    if (lower_count == 0 || lower_count == rows.size) return log_evidence;

    const LeafModelBuffers::Checkpoint unimodal = models.save_checkpoint();
    const double mode_scale = child_scale / hyperparameters_.mode_variance_divisor;
    RegressionPrior prior = make_child_prior(&mode_scale);
    prior.intercept_precision = hyperparameters_.mode_intercept_precision;
    const NodeRows lower{node.values, node.row_stride, rows.head(lower_count)};
    const NodeRows upper{node.values, node.row_stride, rows.subspan(lower_count)};
    double bimodal_log_evidence = hyperparameters_.bimodal_log_prior;
    bimodal_log_evidence += regression_.fit(*sample_, lower, prior, models);
    const double lower_weight = regression_.get_row_weight();
    bimodal_log_evidence += regression_.fit(*sample_, upper, prior, models);
    bimodal_log_evidence += log_beta(1 + lower_weight, 1 + regression_.get_row_weight());
    if (bimodal_log_evidence <= log_evidence) {
      models.restore_checkpoint(unimodal);
      return log_evidence;
    }
    models.regression_headers[unimodal.model_count - 1].mode_count = 2;
    return bimodal_log_evidence;
  }

  const GaussianLikelihood& likelihood_;
  const MetaTreeHyperparameters& hyperparameters_;
  Index outcome_count_;

  const Subsample* sample_ = nullptr;
  NodeRegression regression_;
  SplitEvidencePrior search_prior_{};
  Doubles prior_scales_;           // The inverse-Wishart scale matrix of a node at each depth.
  std::vector<int> node_columns_;  // The regressors of the node just fitted.
  double node_weight_ = 0;         // The weight of its rows.
  std::vector<int> rescoring_columns_;
  std::vector<int> mode_rows_;
  Doubles scratch_;
  Floats sums_;
  Floats rescoring_scratch_;
};

}  // namespace

std::unique_ptr<LeafModel> create_gaussian_leaf_model(
    const Likelihood& likelihood, const MetaTreeHyperparameters& hyperparameters) {
  return std::make_unique<GaussianLeafModel>(static_cast<const GaussianLikelihood&>(likelihood),
                                             hyperparameters);
}

}  // namespace metatrees
