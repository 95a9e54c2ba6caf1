// Dirichlet-categorical leaves. Each tree gives one component: its class probabilities.
//
// A model's parameters are its posterior concentrations. With many classes they are instead the
// counts of the classes that the node has, and the concentrations follow from its ancestors'. Its
// classes are in TreeArrays::slope_features, up to its RegressionHeader's `slope_end`.
#include <numeric>

#include "common/special.h"
#include "conjugate/categorical.h"
#include "distributions/discrete.h"
#include "learners/meta_trees/leaf_model.h"
#include "learners/meta_trees/split_evidence.h"
#include "likelihoods/categorical.h"

namespace metatrees {
namespace {

class CategoricalLeafModel : public LeafModel {
 public:
  CategoricalLeafModel(const CategoricalLikelihood& likelihood,
                       const MetaTreeHyperparameters& hyperparameters)
      : likelihood_(likelihood),
        hyperparameters_(hyperparameters),
        class_count_(likelihood.get_class_count()),
        classes_per_row_(likelihood.has_fractional_classes() ? 2 : 1),
        is_sparse_(class_count_ > hyperparameters.max_dense_class_count) {}

  void start_tree(const TreeGrowingTask& task, const Subsample& sample) override {
    sample_ = &sample;
    priors_ = likelihood_.get_root_concentrations();
    family_ = std::make_unique<CategoricalFamily>(priors_);
    class_indices_.clear();
    class_weights_.clear();
    for (Index i = 0; i < length(sample.rows); ++i) {
      const ClassFractions classes =
          likelihood_.get_class_fractions(task.data.response, sample.rows[i]);
      for (Index j = 0; j < classes_per_row_; ++j) {
        class_indices_.push_back(classes.class_indices[j]);
        class_weights_.push_back(sample.weights[i] * classes.fractions[j]);
      }
    }
  }

  double fit_node(const NodeRows& node, int depth, LeafModelBuffers& models,
                  std::vector<SlopeGain>& /*slope_gains*/) override {
    constexpr double kMinProbability = 1e-6;  // Keeps a concentration positive as a float.
    priors_.resize(std::max(length(priors_), (depth + 2) * class_count_));
    std::copy_n(&priors_[depth * class_count_], class_count_, family_->alpha.begin());
    counts_.assign(class_count_, 0);
    for (Index j = 0; j < classes_per_row_; ++j) {
      for (const int row : node.rows) {
        const Index entry = row * classes_per_row_ + j;
        counts_[class_indices_[entry]] += class_weights_[entry];
      }
    }
    double* posterior = &priors_[(depth + 1) * class_count_];
    family_->compute_posterior(counts_.data(), posterior);
    node_classes_.clear();
    for (int k = 0; k < class_count_; ++k) {
      if (counts_[k] > 0) node_classes_.push_back(k);
    }
    if (is_sparse_) {
      append_counts(models);
    } else {
      models.parameters.insert(models.parameters.end(), posterior, posterior + class_count_);
    }
    ++models.model_count;

    // The posterior becomes the children's prior.
    const double total = std::accumulate(posterior, posterior + class_count_, 0.0);
    for (Index k = 0; k < class_count_; ++k) {
      const double probability = std::max(posterior[k] / total, kMinProbability);
      posterior[k] = hyperparameters_.child_concentration * probability;
    }
    return family_->compute_log_evidence(counts_.data());
  }

  bool score_splits(const NodeRows& node, int depth, const float* thresholds, Random& /*random*/,
                    float* scores) override {
    const Index slot_count = length(node_classes_) + 1;
    if (slot_count <= 2) return false;
    // Each class of the node has a slot, and the absent classes share the last.
    const double* child_prior = &priors_[(depth + 1) * class_count_];
    double absent_concentration = std::accumulate(child_prior, child_prior + class_count_, 0.0);
    child_concentrations_.clear();
    class_slots_.assign(class_count_, static_cast<int>(slot_count - 1));
    for (const int k : node_classes_) {
      class_slots_[k] = static_cast<int>(child_concentrations_.size());
      child_concentrations_.push_back(static_cast<float>(child_prior[k]));
      absent_concentration -= child_prior[k];
    }
    child_concentrations_.push_back(static_cast<float>(absent_concentration));
    row_slots_.resize(class_indices_.size());
    for (const Index row : node.rows) {
      for (Index entry = row * classes_per_row_; entry < (row + 1) * classes_per_row_; ++entry)
        row_slots_[entry] = class_slots_[class_indices_[entry]];
    }
    sums_.resize((kCandidateCount + 1) * (slot_count + 1) * node.row_stride);
    accumulate_slot_sums(node, sample_->weights.data(), row_slots_.data(), class_weights_.data(),
                         classes_per_row_, slot_count, thresholds, sums_.data());
    compute_dirichlet_evidence(sums_.data(), node.row_stride, child_concentrations_,
                               hyperparameters_.min_categorical_child_weight, scores);
    return true;
  }

  void prefetch_parameters(Span<const TreeTraversal> traversals) const override {
    if (!is_sparse_) prefetch_fixed_size_models(traversals, class_count_);
  }

  void add_components(const TreeTraversal& traversal, bool /*is_mean*/, double weight,
                      TreeComponents& out) override {
    double* probabilities =
        out.mixture.add_component(ComponentFamily::kCategorical, class_count_, weight);
    if (is_sparse_) return add_sparse_probabilities(traversal, probabilities);
    for (const PathNode& node : traversal.get_path()) {
      if (node.weight == 0) continue;
      const float* posterior = &traversal.get_tree().leaf_parameters[node.model * class_count_];
      const double factor = node.weight / std::accumulate(posterior, posterior + class_count_, 0.0);
      for (Index k = 0; k < class_count_; ++k) probabilities[k] += factor * posterior[k];
    }
  }

  // The smoothing bounds the score of a class to which no tree gives any probability.
  void compute_scores(const Mixture& components, Span<const double> smoothing,
                      float /*pilot_score*/, float* scores) const override {
    const Doubles probabilities = compute_class_probabilities(components);
    const auto compute_logit = [&](Index k) {
      return static_cast<float>(std::log(probabilities[k] + smoothing[k]));
    };
    if (class_count_ == 2) {
      scores[0] = compute_logit(1) - compute_logit(0);
      return;
    }
    for (Index k = 0; k < class_count_; ++k) scores[k] = compute_logit(k);
  }

  Doubles compute_smoothing(Span<const float> null_scores) const override {
    Doubles smoothing(class_count_);
    for (Index k = 0; k < class_count_; ++k)
      smoothing[k] = likelihood_.get_logit(null_scores.data, k);
    softmax(smoothing);
    for (double& value : smoothing) value *= hyperparameters_.probability_smoothing;
    return smoothing;
  }

 private:
  void append_counts(LeafModelBuffers& models) const {
    for (const int k : node_classes_) {
      models.parameters.push_back(static_cast<float>(counts_[k]));
      models.slope_features.push_back(k);
    }
    models.regression_headers.push_back({static_cast<int>(models.slope_features.size()), 0});
  }

  // A node's probabilities count with its own weight, and through its child's prior.
  void add_sparse_probabilities(const TreeTraversal& traversal, double* probabilities) const {
    const TreeArrays& tree = traversal.get_tree();
    const Span<const PathNode> path = traversal.get_path();
    const Doubles& root_prior = likelihood_.get_root_concentrations();
    const double concentration = hyperparameters_.child_concentration;
    double factor = 0;  // Of the node's posterior concentrations.
    for (Index depth = path.size - 1; depth >= 0; --depth) {
      const int model = path[depth].model;
      const int begin = model == 0 ? 0 : tree.regression_headers[model - 1].slope_end;
      const int end = tree.regression_headers[model].slope_end;
      const float* counts = tree.leaf_parameters.data();
      const double prior_total =
          depth > 0 ? concentration : std::accumulate(root_prior.begin(), root_prior.end(), 0.0);
      factor = (path[depth].weight + concentration * factor) /
               std::accumulate(counts + begin, counts + end, prior_total);
      for (int entry = begin; entry < end; ++entry)
        probabilities[tree.slope_features[entry]] += factor * counts[entry];
    }
    for (Index k = 0; k < class_count_; ++k) probabilities[k] += factor * root_prior[k];
  }

  const CategoricalLikelihood& likelihood_;
  const MetaTreeHyperparameters& hyperparameters_;
  Index class_count_;
  Index classes_per_row_;
  bool is_sparse_;

  const Subsample* sample_ = nullptr;
  std::unique_ptr<CategoricalFamily> family_;
  // `classes_per_row_` for each row of the sample.
  std::vector<int> class_indices_;
  Floats class_weights_;
  Doubles priors_;                 // The concentrations of a node at each depth.
  Doubles counts_;                 // Of the node just fitted.
  std::vector<int> node_classes_;  // Those with a positive count.
  std::vector<int> class_slots_;
  std::vector<int> row_slots_;  // Like `class_indices_`.
  Floats sums_;
  Floats child_concentrations_;
};

}  // namespace

std::unique_ptr<LeafModel> create_categorical_leaf_model(
    const Likelihood& likelihood, const MetaTreeHyperparameters& hyperparameters) {
  return std::make_unique<CategoricalLeafModel>(
      static_cast<const CategoricalLikelihood&>(likelihood), hyperparameters);
}

}  // namespace metatrees
