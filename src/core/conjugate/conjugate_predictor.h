// The predictive distributions and marginal posteriors of a stand-alone conjugate model.
#ifndef METATREES_CONJUGATE_CONJUGATE_PREDICTOR_H
#define METATREES_CONJUGATE_CONJUGATE_PREDICTOR_H
#include "conjugate/family.h"

namespace metatrees {

class ConjugatePredictor : public Predictor {
 public:
  // Row i uses column i of `statistics`, row i of `x` and terms[i]; an argument with a single entry
  // is recycled. Term 0 selects the distribution of `target`, and term t > 0 the marginal posterior
  // of parameter t - 1.
  ConjugatePredictor(const ConjugateFamily& family, MatrixView statistics, MatrixView x,
                     PredictionTarget target, Span<const int> terms)
      : family_(family.clone()),
        statistics_(statistics),
        x_(x),
        target_(target),
        terms_(terms),
        model_(family.get_model_size()),
        point_(x.cols) {}

  void predict_mixture(Index row, Mixture& out) override {
    const Index column = statistics_.cols == 1 ? 0 : row;
    if (column != model_column_) {
      family_->compute_posterior(statistics_.column(column), model_.data());
      model_column_ = column;
    }
    const int term = terms_[terms_.size == 1 ? 0 : row];
    if (term > 0) {
      family_->add_marginal(model_.data(), term - 1, out);
      return;
    }
    for (Index j = 0; j < x_.cols; ++j) point_[j] = x_(x_.rows == 1 ? 0 : row, j);
    family_->add_component(model_.data(), point_.data(), target_, 1, out);
  }

 private:
  std::unique_ptr<ConjugateFamily> family_;
  MatrixView statistics_;
  MatrixView x_;
  PredictionTarget target_;
  Span<const int> terms_;
  Doubles model_;
  Index model_column_ = -1;  // The column of statistics_ that model_ was computed from.
  Doubles point_;
};

}  // namespace metatrees
#endif
