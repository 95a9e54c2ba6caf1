// Constructs the Predictor behind an R predictive distribution. Its `source` is a list of the
// `model` of a fit, if any, and a `view`, which holds the new data and the quantity to predict.
#ifndef METATREES_CONVERT_PREDICTOR_H
#define METATREES_CONVERT_PREDICTOR_H
#include "convert.h"

namespace metatrees {

// Creates one Predictor per thread. Calls no R API, so worker threads may call it. It owns the
// converted model, and so must outlive the predictors.
using PredictorFactory = std::function<std::unique_ptr<Predictor>()>;

// Throws unless all the one-based `rows` can be predicted. If `needs_only_means`, a predictor may
// replace a univariate mixture by a point mass at its mean.
PredictorFactory read_predictor_factory(SEXP source, Span<const int> rows,
                                        bool needs_only_means = false);

}  // namespace metatrees
#endif
