// MCMC convergence diagnostics (Vehtari, Gelman, Simpson, Carpenter and Buerkner, 2021).
#ifndef METATREES_MCMC_DIAGNOSTICS_H
#define METATREES_MCMC_DIAGNOSTICS_H
#include "common/numbers.h"

namespace metatrees {

struct ConvergenceDiagnostics {
  double rhat;  // The larger of the rank-normalised and the folded split R-hat.
  double ess;   // The bulk effective sample size.
};

// `draws` has a column per chain. Both diagnostics are NaN if it has fewer than four rows.
ConvergenceDiagnostics compute_convergence_diagnostics(MatrixView draws);

}  // namespace metatrees
#endif
