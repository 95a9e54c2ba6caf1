// A hurdle (two-part) family: a response equals one of some fixed point masses, or else comes from
// a Gaussian family. The choice among these parts has a Dirichlet prior. Statistics, models and
// parameters are those of the Gaussian family followed by those of the Dirichlet.
#ifndef METATREES_CONJUGATE_HURDLE_H
#define METATREES_CONJUGATE_HURDLE_H
#include "conjugate/family.h"

namespace metatrees {

// `point_masses` holds increasing response values. `alpha` has the prior concentration of the
// continuous part, then that of each point mass. `regressor_count` is the number of columns of x.
std::unique_ptr<ConjugateFamily> make_hurdle_family(std::unique_ptr<ConjugateFamily> continuous,
                                                    Doubles point_masses, Doubles alpha,
                                                    Index regressor_count);

}  // namespace metatrees
#endif
