// Unconstrained minimisation over a few parameters, with a gradient (bfgs.cpp) or without one
// (nelder_mead.cpp).
#ifndef METATREES_COMMON_OPTIMISE_H
#define METATREES_COMMON_OPTIMISE_H
#include <functional>

#include "common/numbers.h"

namespace metatrees {

// Returns the loss at `parameters` and adds its gradient to `gradient`, which is zero on entry.
using DifferentiableLoss = std::function<double(const Doubles& parameters, Doubles& gradient)>;

// The BFGS method with a backtracking line search (Nocedal and Wright, 2006, chapter 6), starting
// from `parameters`. The loss should be in units of log probability: the search stops when two
// consecutive iterations each reduce it by less than 0.01. No iteration changes a parameter by more
// than 2.
Doubles minimise_bfgs(const DifferentiableLoss& loss, Doubles parameters, int max_iterations);

// The simplex method of Nelder and Mead (1965). The first simplex is `start` and the points
// `initial_step` from it along each axis. Stops after the iteration that reaches `max_evaluations`
// calls of `loss`. A NaN loss counts as infinite.
Doubles minimise_nelder_mead(const std::function<double(const Doubles&)>& loss,
                             const Doubles& start, double initial_step, int max_evaluations);

}  // namespace metatrees
#endif
