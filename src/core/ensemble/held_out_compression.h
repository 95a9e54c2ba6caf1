// Reduces the size of the held-out distributions that a fit stores.
#ifndef METATREES_ENSEMBLE_HELD_OUT_COMPRESSION_H
#define METATREES_ENSEMBLE_HELD_OUT_COMPRESSION_H
#include "distributions/mixture.h"

namespace metatrees {

// `response` is the row's, or that of its first outcome.
void compress_held_out_mixture(Mixture& mixture, double response);

}  // namespace metatrees
#endif
