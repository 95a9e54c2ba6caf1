// Conversions between the meta-tree types and their R lists. `model` is the list that holds a
// metatree() fit's training data, priors and tree sets.
#ifndef METATREES_CONVERT_METATREE_H
#define METATREES_CONVERT_METATREE_H
#include "convert.h"
#include "tree/metatree.h"

namespace metatrees {

struct MetatreeTrainingInputs {
  explicit MetatreeTrainingInputs(SEXP model);

  std::unique_ptr<ConjugateFamily> family;  // Null if `model` has no leaf family yet.
  TreePrior prior;
  TreeTrainingData data;
  // The columns of data.records.
  Index regressor_count = 0;
  Index outcome_count = 0;
};

ContinuousResponseModel read_continuous_response_model(SEXP model);
// read_metatree() without the checksum, for a model that is still being fitted.
Metatree read_unverified_metatree(SEXP model);

TreeStructures read_structures(SEXP tree_set);
std::vector<TreeStructures> read_structures_list(SEXP tree_sets);
List write_structures(const TreeStructures& structures);
List write_tree_set(const TreeStructures& structures, const TreePosterior& posterior);

}  // namespace metatrees
#endif
