// Target encoding (Micci-Barreca, 2001): replaces each level of a categorical feature by a number,
// so that a threshold divides the levels into two groups.
#ifndef METATREES_DATA_TARGET_ENCODING_H
#define METATREES_DATA_TARGET_ENCODING_H
#include "common/archive.h"
#include "common/random.h"

namespace metatrees {

struct EncodedFeature {
  static constexpr const char* kLayout = "ii";
  int feature;
  int code_offset;  // The index in TargetEncoding::codes of its first level's code.
};

struct TargetEncoding {
  Array<EncodedFeature> features;
  Array<float> codes;

  // Reads level numbers from the scaled row `original`, and writes their codes to `encoded`.
  void apply(const float* original, float* encoded) const {
    for (const EncodedFeature& entry : features) {
      const Index level = static_cast<Index>(original[entry.feature]) - 1;
      encoded[entry.feature] = codes[entry.code_offset + level];
    }
  }
  void serialize(Archive& archive) {
    archive.field("features", features);
    archive.field("codes", codes);
  }
};

struct TargetEncodingBuilder {
  std::vector<EncodedFeature> features;
  Floats codes;

  void add_feature(int feature, const Floats& level_codes) {
    features.push_back({feature, static_cast<int>(codes.size())});
    codes.insert(codes.end(), level_codes.begin(), level_codes.end());
  }
  TargetEncoding build() const { return {features, codes}; }
};

// One posterior draw of each level's standardised random effect on the `residuals`. The variance of
// the effects is estimated by the method of moments. `levels` has each row's level, from 0.
Floats draw_level_codes(Span<const int> levels, Index level_count, const float* residuals,
                        const float* weights, Random& random);

}  // namespace metatrees
#endif
