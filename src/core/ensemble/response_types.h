// The response types of the ensemble, by name. Each pairs a likelihood with a calibrator.
#ifndef METATREES_ENSEMBLE_RESPONSE_TYPES_H
#define METATREES_ENSEMBLE_RESPONSE_TYPES_H
#include "calibration/calibrator.h"

namespace metatrees {

struct ResponseType {
  const char* name;  // As describe_likelihood() gives it in R.
  std::unique_ptr<Likelihood> (*create_likelihood)();
  std::unique_ptr<Calibrator> (*create_calibrator)();
};

template <class LikelihoodClass, class CalibratorClass>
constexpr ResponseType make_response_type(const char* name) {
  return {name, []() -> std::unique_ptr<Likelihood> { return std::make_unique<LikelihoodClass>(); },
          []() -> std::unique_ptr<Calibrator> { return std::make_unique<CalibratorClass>(); }};
}

// Those that only converted fits have. Defined in legacy/.
Span<const ResponseType> get_legacy_response_types();

// Throws if there is none of that name.
const ResponseType& find_response_type(const std::string& name);

// A likelihood with the name of its response type, which selects its class when a fit is loaded.
struct NamedLikelihood {
  std::string name;
  std::shared_ptr<Likelihood> likelihood;

  void serialize(Archive& archive);
};

}  // namespace metatrees
#endif
