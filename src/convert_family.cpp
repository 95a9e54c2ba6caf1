// Constructs a conjugate family from the R list of its prior parameters.
#include "conjugate/binomial.h"
#include "conjugate/gamma_rate.h"
#include "conjugate/gaussian.h"
#include "conjugate/hurdle.h"
#include "conjugate/negative_binomial.h"
#include "conjugate/ordinal.h"
#include "conjugate/survival.h"
#include "convert.h"
#include "convert_survival.h"

namespace metatrees {
namespace {

std::unique_ptr<ConjugateFamily> read_gaussian_family(SEXP family) {
  const MatrixView precision = read_matrix(get_field(family, "precision"));
  const MatrixView scale = read_matrix(get_field(family, "scale"));
  const Doubles mean = copy_vector<double>(family, "mean");
  check_integrity(precision.rows == precision.cols && scale.rows == scale.cols);
  check_integrity(!mean.empty() && length(mean) == precision.rows * scale.rows);
  return make_gaussian_family(mean, copy_vector<double>(family, "precision"),
                              read_field<double>(family, "df"),
                              copy_vector<double>(family, "scale"));
}

}  // namespace

// The survival and binomial families extend others, and are identified by their additional field.
std::unique_ptr<ConjugateFamily> read_family(SEXP family) {
  const auto name = read_field<std::string>(family, "family_name");
  const auto has_field = [&](const char* key) { return Rf_isNull(get_field(family, key)) == 0; };
  const auto read_number = [&](const char* key) { return read_field<double>(family, key); };
  const auto read_alpha = [&] { return copy_vector<double>(family, "alpha"); };

  if (has_field("baseline")) {
    const GammaRateFamily hazard_ratio_prior(read_number("shape"), read_number("rate"),
                                             /*is_event_time=*/true);
    return std::make_unique<SurvivalFamily>(
        hazard_ratio_prior, read_hazard(get_field(family, "baseline")), read_number("spacing"));
  }
  if (name == "ordinal") return std::make_unique<OrdinalFamily>(read_alpha());
  if (has_field("correlation"))
    return std::make_unique<BinomialFamily>(read_alpha(), read_number("correlation"));
  if (name == "hurdle") {
    return make_hurdle_family(read_family(get_field(family, "continuous")),
                              copy_vector<double>(family, "point_masses"), read_alpha(),
                              read_field<int>(family, "regressors"));
  }
  if (name == "negative_binomial") {
    return std::make_unique<NegativeBinomialFamily>(read_number("shape"), read_number("rate"),
                                                    read_number("size"));
  }
  if (name == "rate") {
    return std::make_unique<GammaRateFamily>(read_number("shape"), read_number("rate"),
                                             read_field<bool>(family, "is_event_time"));
  }
  if (name == "categorical") {
    const Doubles alpha = read_alpha();
    check_integrity(!alpha.empty());
    return std::make_unique<CategoricalFamily>(alpha);
  }
  return read_gaussian_family(family);
}

}  // namespace metatrees
