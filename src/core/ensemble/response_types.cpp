#include "ensemble/response_types.h"

#include <array>
#include <stdexcept>

#include "calibration/binomial_calibrator.h"
#include "calibration/categorical_calibrator.h"
#include "calibration/continuous_calibrator.h"
#include "calibration/event_time_calibrator.h"
#include "calibration/rate_calibrator.h"
#include "likelihoods/binomial.h"
#include "likelihoods/categorical.h"
#include "likelihoods/event_time.h"
#include "likelihoods/gaussian.h"
#include "likelihoods/ordinal.h"
#include "likelihoods/poisson.h"

namespace metatrees {

const ResponseType& find_response_type(const std::string& name) {
  static const std::array kResponseTypes{
      make_response_type<GaussianLikelihood, ContinuousCalibrator>("gaussian"),
      make_response_type<CategoricalLikelihood, CategoricalCalibrator>("categorical"),
      make_response_type<PoissonLikelihood, RateCalibrator>("poisson"),
      make_response_type<OrdinalLikelihood, CategoricalCalibrator>("ordinal"),
      make_response_type<BinomialLikelihood, BinomialCalibrator>("binomial"),
      make_response_type<ExponentialLikelihood, RateCalibrator>("exponential"),
      make_response_type<EventTimeLikelihood, EventTimeCalibrator>("survival"),
  };
  for (const ResponseType& type : kResponseTypes) {
    if (name == type.name) return type;
  }
  for (const ResponseType& type : get_legacy_response_types()) {
    if (name == type.name) return type;
  }
  throw std::invalid_argument("The fit is damaged: its response type is unknown.");
}

void NamedLikelihood::serialize(Archive& archive) {
  archive.field("name", name);
  if (archive.is_loading()) likelihood = find_response_type(name).create_likelihood();
  archive.field("parameters", *likelihood);
}

}  // namespace metatrees
