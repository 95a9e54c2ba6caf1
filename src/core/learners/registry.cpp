#include "learners/registry.h"

#include <array>

namespace metatrees {

// Each learner's directory defines its factory function.
#define METATREES_LEARNER(name, factory)             \
  LearnerRegistration {                              \
    name, [] {                                       \
      extern std::unique_ptr<BaseLearner> factory(); \
      return factory();                              \
    }                                                \
  }

Span<const LearnerRegistration> get_learner_registry() {
  static const std::array kRegistry{
      METATREES_LEARNER("boosting", create_boosting_learner),
      METATREES_LEARNER("linear", create_linear_learner),
      METATREES_LEARNER("sparse_linear", create_sparse_linear_learner),
      METATREES_LEARNER("discounted_linear", create_discounted_linear_learner),
      METATREES_LEARNER("process", create_gaussian_process_learner),
      METATREES_LEARNER("network", create_mlp_learner),
      METATREES_LEARNER("additive", create_additive_learner),
      METATREES_LEARNER("smooth", create_smooth_learner),
      METATREES_LEARNER("survival_forest", create_survival_forest_learner),
      METATREES_LEARNER("format2", create_format2_learner),  // In legacy/. It is never fitted.
      METATREES_LEARNER("trees", create_meta_trees_learner),
  };
  return {kRegistry.data(), length(kRegistry)};
}

std::unique_ptr<BaseLearner> create_learner(const std::string& name) {
  for (const LearnerRegistration& registration : get_learner_registry()) {
    if (name == registration.name) return registration.create();
  }
  return nullptr;
}

void NamedLearner::serialize(Archive& archive) {
  archive.field("name", name);
  if (archive.is_loading()) {
    learner = create_learner(name);
    archive.check(learner != nullptr, "name", "is not a known base learner");
  }
  archive.field("parameters", *learner);
}

}  // namespace metatrees
