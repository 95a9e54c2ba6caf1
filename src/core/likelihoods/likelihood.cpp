#include "likelihoods/likelihood.h"

namespace metatrees {

StackingLoss Likelihood::make_stacking_loss(const Response& response, Index /*first_output*/,
                                            Span<const int> /*rows*/,
                                            const Doubles& /*scores*/) const {
  const Index count = get_output_count();
  return
      [this, &response, count, scratch = Floats(3 * count)](
          Index row, const double* scores, double* negative_gradient, double* curvature) mutable {
        std::copy_n(scores, count, scratch.data());
        const double loss =
            compute_loss(response, row, scratch.data(), &scratch[count], &scratch[2 * count]);
        std::copy_n(&scratch[count], count, negative_gradient);
        std::copy_n(&scratch[2 * count], count, curvature);
        return loss;
      };
}

}  // namespace metatrees
