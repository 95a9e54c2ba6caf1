// Leave-one-out predictive distributions of the training rows, for a meta-tree with one Gaussian
// outcome. Each node's posterior is downdated in closed form; the sampled structures are not
// reweighted.
#ifndef METATREES_MCMC_LOO_PREDICTOR_H
#define METATREES_MCMC_LOO_PREDICTOR_H
#include "tree/metatree.h"

namespace metatrees {

// A Student t component of a leave-one-out predictive distribution.
struct LooComponent {
  double weight;
  double df;
  double location;
  double scale;
};

class LooPredictor {
 public:
  // `gaussian_family` interprets the models of `fit`, and `records` holds the rows that they were
  // fitted to.
  LooPredictor(const Metatree& fit, const ConjugateFamily& gaussian_family,
               const PackedRows& records);

  // Returns the mixture over a systematic sample of `structure_count` structures. It is valid until
  // the next call. Components of small weight are dropped, so the weights may sum to less than 1.
  const std::vector<LooComponent>& predict_row(int row, Index structure_count);

 private:
  void add_structure(const Metatree::TreeSet& tree_set, int root, int row);
  double add_node_component(const double* model, int row);

  const Metatree& fit_;
  std::unique_ptr<ConjugateFamily> gaussian_family_;
  const PackedRows& records_;
  StructureList structures_;
  std::vector<LooComponent> components_;
  Mixture scratch_;
};

// Clamps `y` to each component's central interval whose coverage is that of +/- `normal_limit`
// under a standard normal distribution, and returns the weighted median of the results.
double winsorise_response(double y, const std::vector<LooComponent>& components,
                          double normal_limit);

}  // namespace metatrees
#endif
