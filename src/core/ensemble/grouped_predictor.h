// Predicts a row of a seen group with the conditional ensemble, which has random intercepts, and
// any other row with the population ensemble.
#ifndef METATREES_ENSEMBLE_GROUPED_PREDICTOR_H
#define METATREES_ENSEMBLE_GROUPED_PREDICTOR_H
#include "data/row_keys.h"
#include "distributions/mixture.h"

namespace metatrees {

class GroupedPredictor : public Predictor {
 public:
  GroupedPredictor(std::unique_ptr<Predictor> population, std::unique_ptr<Predictor> conditional,
                   RowKeys keys)
      : population_(std::move(population)),
        conditional_(std::move(conditional)),
        keys_(std::move(keys)) {}

  void predict_mixture(Index row, Mixture& out) override { predict_mixtures({&row, 1}, {&out, 1}); }

  Index get_max_block_size() const override { return population_->get_max_block_size(); }

  // Each run of rows with the same predictor is one block.
  void predict_mixtures(Span<const Index> rows, Span<Mixture> out) override {
    for (Index begin = 0; begin < rows.size;) {
      const bool is_seen = keys_.has_seen_group(rows[begin]);
      Index count = 1;
      while (begin + count < rows.size && keys_.has_seen_group(rows[begin + count]) == is_seen)
        ++count;
      (is_seen ? conditional_ : population_)
          ->predict_mixtures({&rows[begin], count}, {&out[begin], count});
      begin += count;
    }
  }

 private:
  std::unique_ptr<Predictor> population_;
  std::unique_ptr<Predictor> conditional_;
  RowKeys keys_;
};

}  // namespace metatrees
#endif
