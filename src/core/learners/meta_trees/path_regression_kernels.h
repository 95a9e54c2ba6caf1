// The kernel of path_regression.h, with one slope in each lane. A vector usually holds all slopes
// of a node, so their number causes no mispredicted branch. Compiled once per instruction set.

struct SlopeVectors {
  FloatVector values;  // Of the regressors at the row.
  FloatVector lower;
  FloatVector upper;
  FloatVector coefficients;
};

// Loads the slopes of `regression` from index `first`. The coefficient of a lane past its last
// slope is 0. Unless `is_at_end`, such a lane reads the tree's next regressions.
METATREES_INLINE SlopeVectors load_slopes(const RegressionView& regression, RegressionLayout layout,
                                          Index outcome, Index first, const float* columns,
                                          bool is_at_end) {
  const Index slope_count = regression.features.size;
  const int* features = regression.features.data + first;
  const float* slopes = regression.parameters + layout.get_slopes_offset() + first;
  const float* lower = slopes + RegressionLayout::kLower * slope_count;
  const float* upper = slopes + RegressionLayout::kUpper * slope_count;
  const float* coefficients = slopes + (RegressionLayout::kCoefficients + outcome) * slope_count;
  if (is_at_end) {
    float padded[4][kFloatLanes]{};
    for (Index i = 0; i < std::min(kFloatLanes, slope_count - first); ++i) {
      padded[0][i] = columns[features[i]];
      padded[1][i] = lower[i];
      padded[2][i] = upper[i];
      padded[3][i] = coefficients[i];
    }
    return {load(padded[0]), load(padded[1]), load(padded[2]), load(padded[3])};
  }
  FloatVector values{};
  FloatBits lanes{};
#pragma GCC unroll 8
  for (int i = 0; i < kFloatLanes; ++i) {
    values[i] = columns[features[i]];
    lanes[i] = i;
  }
  const FloatBits is_slope = lanes < static_cast<int>(slope_count - first);
  return {values, apply_mask(is_slope, load(lower)), apply_mask(is_slope, load(upper)),
          apply_mask(is_slope, load(coefficients))};
}

inline void add_path_regressions(const TreeTraversal& traversal, Span<const PathNode> nodes,
                                 RegressionLayout layout,
                                 const MetaTreeHyperparameters& hyperparameters, double* sums) {
  const TreeArrays& tree = traversal.get_tree();
  for (Index outcome = 0; outcome < layout.outcome_count; ++outcome) {
    double intercept = 0;
    FloatVector terms{};
    FloatVector errors{};
    for (const PathNode& node : nodes) {
      const RegressionView regression(tree, node.model, layout);
      intercept += regression.parameters[RegressionLayout::kIntercepts + outcome];
      // Each later slope has a feature and several parameters, so this covers both arrays.
      const bool is_at_end = tree.slope_features.end() - regression.features.end() < kFloatLanes;
      Index first = 0;
      do {
        const auto [values, lower, upper, coefficients] =
            load_slopes(regression, layout, outcome, first, traversal.get_columns(), is_at_end);
        const FloatVector clipped = lane_min(lane_max(values, lower), upper);
        const FloatVector width = upper - lower;
        const FloatVector limit = width * (hyperparameters.extrapolation_limit +
                                           hyperparameters.extrapolation_limit_growth * width);
        terms += coefficients * (clipped - lower);
        errors += coefficients * lane_min(lane_max(values - clipped, -limit), limit);
        first += kFloatLanes;
      } while (first < regression.features.size);
    }
    sums[outcome] += intercept + reduce_sum(terms);
    sums[layout.outcome_count + outcome] += reduce_sum(errors);
  }
}
