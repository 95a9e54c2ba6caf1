// Evaluates a boosted tree on a vector of rows. Every node is evaluated for every row and masks
// select the path, which is faster than branching or gathering. Compiled once per instruction set.

struct StumpValues {
  FloatVector values;
  FloatBits is_right;
};

METATREES_INLINE StumpValues evaluate_stump(const LinearStump& stump, const float* columns,
                                            Index column_stride) {
  const FloatVector x = load(columns + stump.feature * column_stride);
  const FloatBits is_right = x >= stump.threshold;
  const FloatVector clamped = lane_min(lane_max(x, broadcast(stump.lower)), broadcast(stump.upper));
  const FloatVector offset = clamped - stump.threshold;
  // Selecting between the products prevents a fused multiply-add, so all instruction sets agree.
  const FloatVector linear_term = is_right ? stump.right.slope * offset : stump.left.slope * offset;
  const FloatVector intercept =
      is_right ? broadcast(stump.right.intercept) : broadcast(stump.left.intercept);
  return {intercept + linear_term, is_right};
}

inline void add_tree_values(const BoostedTree& tree, const float* columns, Index column_stride,
                            float weight, float* sums) {
  for (Index i = 0; i < column_stride; i += kFloatLanes) {
    const StumpValues root = evaluate_stump(tree.nodes[0], columns + i, column_stride);
    FloatVector path_sums[2];
#pragma GCC unroll 2
    for (Index node = 1; node <= 2; ++node) {
      const StumpValues child = evaluate_stump(tree.nodes[node], columns + i, column_stride);
      const StumpValues left = evaluate_stump(tree.nodes[2 * node + 1], columns + i, column_stride);
      const StumpValues right =
          evaluate_stump(tree.nodes[2 * node + 2], columns + i, column_stride);
      path_sums[node - 1] =
          root.values + child.values + (child.is_right ? right.values : left.values);
    }
    store(sums + i, load(sums + i) + weight * (root.is_right ? path_sums[1] : path_sums[0]));
  }
}
