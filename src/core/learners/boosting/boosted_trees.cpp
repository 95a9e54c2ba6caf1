#include "learners/boosting/boosted_trees.h"

#define METATREES_KERNELS "learners/boosting/boosted_tree_kernels.h"
#include "common/compile_kernels.h"

namespace metatrees {

void PaddedColumns::assign(const float* rows, Index row_count, Index column_count,
                           Index row_stride) {
  column_stride = round_up(row_count, kFloatPadding);
  values.assign(column_count * column_stride, 0);
  for (Index begin = 0; begin < row_count; begin += kFloatPadding) {
    const Index end = std::min(begin + kFloatPadding, row_count);
    for (Index j = 0; j < column_count; ++j) {
      for (Index i = begin; i < end; ++i) values[j * column_stride + i] = rows[i * row_stride + j];
    }
  }
}

void add_tree_values(const BoostedTree& tree, const PaddedColumns& features, float weight,
                     float* sums) {
  METATREES_KERNEL(add_tree_values)
  (tree, features.values.data(), features.column_stride, weight, sums);
}

void BoostedTrees::add_scores(const FeatureBlock& block, Index output_count, float* scores) const {
  if (trees.empty()) return;
  PaddedColumns features;
  features.assign(block.scaled, block.row_count, block.row_stride, block.row_stride);
  PaddedColumns sums;
  sums.assign(scores, block.row_count, output_count, output_count);

  const EncodedFeature* encoded = encoding.features.data();
  const BoostedTree* tree = trees.data();
  for (const BoostedBatch& batch : batches) {
    for (int k = 0; k < batch.encoded_feature_count; ++k, ++encoded) {
      float* column = features.get_column(encoded->feature);
      for (Index row = 0; row < block.row_count; ++row) {
        const Index level = static_cast<Index>(block.get_scaled_row(row)[encoded->feature]) - 1;
        column[row] = encoding.codes[encoded->code_offset + level];
      }
    }
    for (int k = 0; k < batch.tree_count; ++k, ++tree)
      add_tree_values(*tree, features, tree_weight, sums.get_column(tree->output));
  }
  for (Index output = 0; output < output_count; ++output) {
    const float* column = sums.get_column(output);
    for (Index row = 0; row < block.row_count; ++row)
      scores[row * output_count + output] = column[row];
  }
}

void BoostedTrees::serialize(Archive& archive) {
  archive.field("batches", batches);
  Index encoded_feature_count = 0;
  Index tree_count = 0;
  for (const BoostedBatch& batch : batches) {
    encoded_feature_count += batch.encoded_feature_count;
    tree_count += batch.tree_count;
  }
  archive.field("encoding", encoding);
  archive.check(encoding.features.size() == encoded_feature_count, "encoding",
                "has the wrong length");
  archive.field("trees", trees, tree_count);
  archive.field("tree_weight", tree_weight);
}

void BoostedTreesBuilder::append(const BoostedTrees& other) {
  batches.insert(batches.end(), other.batches.begin(), other.batches.end());
  trees.insert(trees.end(), other.trees.begin(), other.trees.end());
  for (EncodedFeature entry : other.encoding.features) {
    entry.code_offset += static_cast<int>(encoding.codes.size());
    encoding.features.push_back(entry);
  }
  encoding.codes.insert(encoding.codes.end(), other.encoding.codes.begin(),
                        other.encoding.codes.end());
}

}  // namespace metatrees
