// Reads the training specification that make_training_spec() builds in R.
#ifndef METATREES_CONVERT_ENSEMBLE_H
#define METATREES_CONVERT_ENSEMBLE_H
#include "convert_archive.h"
#include "ensemble/train_ensemble.h"

namespace metatrees {

// `table` is a training specification or the view of a predictive. It has the features as `x`.
// `group_field` is the name of its matrix of group ids.
RowKeys read_row_keys(SEXP table, const char* group_field = "group_ids");
// The dataset borrows the vectors of `spec`.
Dataset read_dataset(SEXP spec);
EnsembleSettings read_ensemble_settings(SEXP spec);

}  // namespace metatrees
#endif
