// The base learners of the ensemble, by name.
#ifndef METATREES_LEARNERS_REGISTRY_H
#define METATREES_LEARNERS_REGISTRY_H
#include "learners/base_learner.h"

namespace metatrees {

struct LearnerRegistration {
  const char* name;  // Stored in fits and shown by summary().
  std::unique_ptr<BaseLearner> (*create)();
};

// In the order of fitting.
Span<const LearnerRegistration> get_learner_registry();
// Null if no learner has this name.
std::unique_ptr<BaseLearner> create_learner(const std::string& name);

// A learner with its name, which selects its class when a fit is loaded.
struct NamedLearner {
  std::string name;
  std::shared_ptr<BaseLearner> learner;

  void serialize(Archive& archive);
};

}  // namespace metatrees
#endif
