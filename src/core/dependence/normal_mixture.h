// Density estimation from draws by a finite mixture of normal distributions.
#ifndef METATREES_DEPENDENCE_NORMAL_MIXTURE_H
#define METATREES_DEPENDENCE_NORMAL_MIXTURE_H
#include "common/numbers.h"

namespace metatrees {

struct NormalComponent {
  double weight = 0;
  double mean = 0;
  double variance = 0;
};

// Fits by expectation maximisation on binned draws, and adds components while a penalised
// likelihood improves. `sorted_draws` must not be empty, and `min_variance` must be positive.
std::vector<NormalComponent> fit_normal_mixture(const Doubles& sorted_draws, double min_variance);

}  // namespace metatrees
#endif
