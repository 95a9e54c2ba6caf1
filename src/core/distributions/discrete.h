// Mixtures on the non-negative integers: categorical, negative binomial and beta-binomial.
#ifndef METATREES_DISTRIBUTIONS_DISCRETE_H
#define METATREES_DISTRIBUTIONS_DISCRETE_H
#include "distributions/distribution.h"

namespace metatrees {

// A sum of masses within this relative tolerance of a probability counts as reaching it.
constexpr double kProbabilityTolerance = 1e-12;

std::unique_ptr<Distribution> make_categorical_distribution();
std::unique_ptr<Distribution> make_negative_binomial_distribution();
std::unique_ptr<Distribution> make_beta_binomial_distribution();

// The probabilities of the consecutive values that hold all but a negligible mass of a `mixture` of
// one of those families. Empty if the values are too many.
std::vector<PointMass> enumerate_likely_values(const Mixture& mixture);

// The smallest subset of the increasing integers `values` whose `masses` sum to at least `level`.
// Consecutive integers form one interval.
Region find_highest_mass_region(const Doubles& values, const Doubles& masses, double level);

// The probability of each class under a kCategorical mixture.
Doubles compute_class_probabilities(const Mixture& mixture);

}  // namespace metatrees
#endif
