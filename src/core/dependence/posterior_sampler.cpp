#include "dependence/posterior_sampler.h"

#include "distributions/tilt.h"

namespace metatrees {
namespace {

// Collects the imputations of a row, in place of their predictions.
class ImputationCollector : public ImputingPredictor {
 public:
  using ImputingPredictor::ImputingPredictor;

  Doubles collect(Index row) {
    Doubles points;
    const int imputation_count = load_row(row);
    for (int index = 0; index < imputation_count; ++index) {
      const double* point = impute_row(index);
      points.insert(points.end(), point, point + training_features_.x.cols);
    }
    return points;
  }

 private:
  void add_components(const double*, double, int, int, Mixture&) override {}
};

// A pruning of one structure, with the parameters of its leaves. Nodes are drawn when a row first
// reaches them, each from its own random stream, so the tree does not depend on the rows.
class PrunedTree {
 public:
  PrunedTree(const Metatree& fit, const Metatree::TreeSet& tree_set, int root, uint64_t key)
      : fit_(fit), tree_set_(tree_set), key_(key), nodes_{{root}} {}

  void select_leaf(const double* point, LeafDraw& leaf) {
    Index index = 0;
    for (;;) {
      if (!nodes_[index].is_drawn) draw_node(index, *leaf.family);
      const Node& node = nodes_[index];
      if (node.feature == kNone) break;
      const bool goes_left =
          fit_.goes_left(tree_set_, node.feature, node.threshold, point[node.feature]);
      index = node.offset + (goes_left ? 0 : 1);
    }
    leaf.model = get_model(nodes_[index].source);
    leaf.parameters = &parameters_[nodes_[index].offset];
  }

 private:
  struct Node {
    int source;  // The node of the structure.
    bool is_drawn = false;
    int feature = kNone;
    double threshold = 0;
    Index offset = 0;  // Of the left child, which the right one follows, or of a leaf's parameters.
  };

  const double* get_model(int source) const {
    return tree_set_.get_model(tree_set_.tree.nodes[source].model);
  }

  void draw_node(Index index, ConjugateFamily& family) {
    const int source = nodes_[index].source;
    Random random(key_, source);
    if (random.uniform() < tree_set_.get_split_prob(source)) {
      const NodeIndices& split = tree_set_.tree.nodes[source];
      nodes_[index] = {source, true, split.feature, tree_set_.get_threshold(source),
                       length(nodes_)};
      nodes_.insert(nodes_.end(), {{split.left}, {split.right}});
      return;
    }
    const Index offset = length(parameters_);
    nodes_[index] = {source, true, kNone, 0, offset};
    parameters_.resize(offset + family.get_parameter_count());
    family.draw_parameters(get_model(source), random, &parameters_[offset]);
  }

  const Metatree& fit_;
  const Metatree::TreeSet& tree_set_;
  uint64_t key_;
  std::vector<Node> nodes_;
  Doubles parameters_;
};

}  // namespace

LeafDraw::LeafDraw(const ConjugateFamily& prototype, const OutcomeBounds& bounds, Index design_size)
    : family(prototype.clone()),
      outcome_bounds(bounds),
      design_row(design_size),
      response(prototype.get_outcome_count()),
      mean(prototype.get_outcome_count()) {}

void LeafDraw::draw_response(Index class_index, Random& random) {
  family->draw_response(parameters, design_row.data(), class_index, random, response.data(),
                        mean.data());
  if (outcome_bounds.empty()) return;
  scratch.clear();
  family->add_component(model, design_row.data(), PredictionTarget(), 1, scratch);
  constrain_draw(outcome_bounds, scratch[0], response.data());
}

double LeafDraw::compute_noise_variance() {
  scratch.clear();
  family->add_sampling_distribution(parameters, design_row.data(), scratch);
  return square(ApproximateMoments(scratch).scale);
}

Random PosteriorSampler::DrawContext::make_row_random(Index index, Index draw) const {
  return {derive_key(~seed, rows[index].stream), static_cast<uint64_t>(draw)};
}

void PosteriorSampler::for_each_draw(Span<const SampledRow> rows, uint64_t seed, Runtime& runtime,
                                     const Callback& callback) {
  constexpr Index kDrawsPerBlock = 32;  // Chosen empirically.
  load_rows(rows, runtime);
  Index draw_count = 0;
  for (const SampledRow& row : rows) draw_count = std::max(draw_count, row.draw_count);
  const DrawContext context{rows, seed, callback};
  parallel_for_blocks(runtime, draw_count, kDrawsPerBlock, [&](Index begin, Index end, int) {
    LeafDraw leaf = make_leaf();
    for (Index draw = begin; draw < end; ++draw) {
      runtime.check_cancelled();
      visit_rows(context, draw, leaf);
    }
  });
}

ConjugateSampler::ConjugateSampler(std::unique_ptr<ConjugateFamily> family,
                                   const double* statistics, MatrixView x)
    : family_(std::move(family)), x_(x), model_(family_->get_model_size()) {
  family_->compute_posterior(statistics, model_.data());
}

void ConjugateSampler::visit_rows(const DrawContext& context, Index draw, LeafDraw& leaf) const {
  Doubles parameters(family_->get_parameter_count());
  Random random(context.seed, draw);
  leaf.family->draw_parameters(model_.data(), random, parameters.data());
  leaf.model = model_.data();
  leaf.parameters = parameters.data();
  for (Index index = 0; index < context.rows.size; ++index) {
    if (draw >= context.rows[index].draw_count) continue;
    const Index row = x_.rows == 1 ? 0 : context.rows[index].row;
    for (Index j = 0; j < x_.cols; ++j) leaf.design_row[j] = x_(row, j);
    Random row_random = context.make_row_random(index, draw);
    context.callback(index, draw, leaf, row_random);
  }
}

MetatreeSampler::MetatreeSampler(Metatree fit, MatrixView x, const double* exposures,
                                 bool uses_structures_in_order)
    : fit_(std::move(fit)),
      structures_(fit_),
      x_(x),
      exposures_(exposures),
      uses_structures_in_order_(uses_structures_in_order) {}

void MetatreeSampler::load_rows(Span<const SampledRow> rows, Runtime& runtime) {
  std::vector<ImputationCollector> collectors(
      runtime.get_thread_count(), {fit_.training_features, fit_.imputation, x_, exposures_});
  imputations_.resize(rows.size);
  runtime.parallel_for(rows.size, [&](Index index, int thread_index) {
    imputations_[index] = collectors[thread_index].collect(rows[index].row);
  });
}

void MetatreeSampler::visit_rows(const DrawContext& context, Index draw, LeafDraw& leaf) const {
  Random random(context.seed, draw);
  const Index structure = uses_structures_in_order_
                              ? draw
                              : random.categorical_from_cumulative(structures_.cumulative_weights);
  const auto [set_index, root] = structures_.entries[structure];
  PrunedTree tree(fit_, fit_.tree_sets[set_index], root, random.next_bits());
  for (Index index = 0; index < context.rows.size; ++index) {
    if (draw >= context.rows[index].draw_count) continue;
    Random row_random = context.make_row_random(index, draw);
    const Doubles& points = imputations_[index];
    const double* point = points.data();
    if (length(points) > x_.cols)
      point += x_.cols * row_random.uniform_index(length(points) / x_.cols);
    tree.select_leaf(point, leaf);
    const double exposure = exposures_ == nullptr ? 1 : exposures_[context.rows[index].row];
    const auto get_feature = [&](int feature) { return point[feature]; };
    fit_.leaf_design.fill_row(get_feature, exposure, leaf.design_row.data(), 1);
    context.callback(index, draw, leaf, row_random);
  }
}

}  // namespace metatrees
