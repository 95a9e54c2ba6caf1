// The likelihood's loss of a learner's scores.
#ifndef METATREES_LEARNERS_MEAN_LOSS_H
#define METATREES_LEARNERS_MEAN_LOSS_H
#include "learners/base_learner.h"

namespace metatrees {

// The mean loss of `rows`, where get_score(index) is an entry of the dataset's matrix of scores.
template <class GetScore>
double compute_mean_loss(const LearnerInputs& inputs, Span<const int> rows, GetScore get_score) {
  const Index output_count = inputs.null_scores.size;
  Floats scores(output_count);
  Floats derivatives(2 * output_count);
  double loss = 0;
  double total_weight = 1e-300;
  for (const int row : rows) {
    for (Index output = 0; output < output_count; ++output)
      scores[output] = get_score(row * output_count + output);
    const double weight = inputs.data.get_weight(row);
    loss += weight * inputs.likelihood.compute_loss(inputs.data.response, row, scores.data(),
                                                    derivatives.data(), &derivatives[output_count]);
    total_weight += weight;
  }
  return loss / total_weight;
}

inline double compute_mean_loss(const LearnerInputs& inputs, Span<const int> rows,
                                const Floats& scores) {
  return compute_mean_loss(inputs, rows, [&](Index index) { return scores[index]; });
}

// What a change in the mean `loss` is measured against. The loss of a rate has an arbitrary
// constant, so half a unit of deviance takes its place.
inline double get_reference_loss(const Likelihood& likelihood, double loss) {
  return likelihood.get_link() == Link::kLog ? 0.5 : loss;
}

}  // namespace metatrees
#endif
