// Exact draws from the posterior of a meta-tree or a conjugate model. Draw k has the same tree and
// parameters for every row, in every call with the same seed.
#ifndef METATREES_DEPENDENCE_POSTERIOR_SAMPLER_H
#define METATREES_DEPENDENCE_POSTERIOR_SAMPLER_H
#include "tree/metatree.h"

namespace metatrees {

struct SampledRow {
  Index row;     // Of the new data; zero-based.
  Index stream;  // Of the random numbers that no other row shares.
  Index draw_count;
};

// The leaf of one row in one draw.
struct LeafDraw {
  std::unique_ptr<ConjugateFamily> family;
  const OutcomeBounds& outcome_bounds;
  const double* model = nullptr;
  const double* parameters = nullptr;
  Doubles design_row;
  // For each outcome.
  Doubles response;
  Doubles mean;
  Mixture scratch;

  LeafDraw(const ConjugateFamily& prototype, const OutcomeBounds& bounds, Index design_size);
  // Sets `response` and `mean`, which for classes is the probability of `class_index`.
  void draw_response(Index class_index, Random& random);
  // For one Gaussian outcome, the variance of the response given the parameters.
  double compute_noise_variance();
};

class PosteriorSampler {
 public:
  // Receives an index into `rows`, the index of the draw, and the row's own random numbers.
  using Callback = std::function<void(Index, Index, LeafDraw&, Random&)>;

  virtual ~PosteriorSampler() = default;
  // `callback` runs on worker threads, which divide the draws between them.
  void for_each_draw(Span<const SampledRow> rows, uint64_t seed, Runtime& runtime,
                     const Callback& callback);

 protected:
  // The arguments of for_each_draw().
  struct DrawContext {
    Span<const SampledRow> rows;
    uint64_t seed;
    const Callback& callback;

    Random make_row_random(Index index, Index draw) const;
  };

  virtual void load_rows(Span<const SampledRow> /*rows*/, Runtime& /*runtime*/) {}
  virtual LeafDraw make_leaf() const = 0;
  virtual void visit_rows(const DrawContext& context, Index draw, LeafDraw& leaf) const = 0;
};

class ConjugateSampler : public PosteriorSampler {
 public:
  // `x` has a row of inputs for each row, or one for all.
  ConjugateSampler(std::unique_ptr<ConjugateFamily> family, const double* statistics, MatrixView x);

 private:
  LeafDraw make_leaf() const override { return {*family_, no_bounds_, x_.cols}; }
  void visit_rows(const DrawContext& context, Index draw, LeafDraw& leaf) const override;

  std::unique_ptr<ConjugateFamily> family_;
  MatrixView x_;
  Doubles model_;
  OutcomeBounds no_bounds_;
};

// Draws from the leaves' own distributions, without the fit's ContinuousResponseModel.
class MetatreeSampler : public PosteriorSampler {
 public:
  // If `uses_structures_in_order`, draw k has structure k, and otherwise a random one.
  MetatreeSampler(Metatree fit, MatrixView x, const double* exposures,
                  bool uses_structures_in_order = false);

 private:
  void load_rows(Span<const SampledRow> rows, Runtime& runtime) override;
  LeafDraw make_leaf() const override {
    return {*fit_.family, fit_.outcome_bounds, fit_.leaf_design.size()};
  }
  void visit_rows(const DrawContext& context, Index draw, LeafDraw& leaf) const override;

  Metatree fit_;
  StructureList structures_;
  MatrixView x_;
  const double* exposures_;
  bool uses_structures_in_order_;
  std::vector<Doubles> imputations_;  // For each loaded row, its imputed copies in turn.
};

}  // namespace metatrees
#endif
