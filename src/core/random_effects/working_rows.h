// A learner's predictions as the offsets of a generalised linear model with a canonical link.
// Random effects are fitted to these rows, so they need no code for any particular response type.
#ifndef METATREES_RANDOM_EFFECTS_WORKING_ROWS_H
#define METATREES_RANDOM_EFFECTS_WORKING_ROWS_H
#include "likelihoods/likelihood.h"

namespace metatrees {

//   Link      response                      predictor
//   identity  the standardised outcome      the score
//   logit     the fraction in one class     the log odds of that class against the others
//   log       the number of events          the log of the expected number
struct WorkingRow {
  double response;
  double predictor;
  double weight;
};

// Of one observation, at a dispersion of 1.
struct WorkingDerivatives {
  double loss;
  double residual;   // The negative gradient.
  double curvature;  // Positive.
};

// The rows of one output.
struct WorkingRows {
  Link link;
  std::vector<WorkingRow> rows;

  // In the predictor, after `effect` is added to it.
  WorkingDerivatives differentiate(Index row, double effect) const;
};

// The posterior of the random part of one row's predictor.
struct EffectPrediction {
  double mean = 0;
  double variance = 0;
  // With the identity link: an observation's variance, over that of a row whose effect is as well
  // known as it can be.
  double variance_ratio = 1;
  double noise_fraction = 1;  // The part of that variance which is not the effect's.
};

// One for each output. `response` is the working response of the rows that `likelihood` was fitted
// to, and `scores` are ordered by row and then by output.
std::vector<WorkingRows> make_working_rows(const Likelihood& likelihood, const Response& response,
                                           const Floats& scores);

// The change in a score that changes its predictor by 1, if all scores change and their sum does
// not.
double get_score_per_predictor(const Likelihood& likelihood);

}  // namespace metatrees
#endif
