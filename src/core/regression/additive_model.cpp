#include "regression/additive_model.h"

#include <numeric>

namespace metatrees {
namespace {

// All chosen empirically.
struct AdditiveHyperparameters {
  // These bound the cost.
  Index max_row_count = 20000;
  Index max_column_count = 160;
  Index max_level_count = 24;

  int max_time_varying_level_count = 4;  // Larger factors have constant effects.
  std::array<double, 11> knot_probabilities = {0.002, 0.02, 0.07, 0.15, 0.3,  0.5,
                                               0.7,   0.85, 0.93, 0.98, 0.998};
  // An indicator is standardised as if its variance were at least this. Otherwise the prior would
  // allow a rare one a very large effect.
  double min_indicator_variance = 0.1;
};
constexpr AdditiveHyperparameters kAdditive;

// A point `fraction` of the way from knot `left` to the next.
struct KnotPosition {
  Index left;  // kNone for a level that has no knot.
  double fraction;

  double interpolate(const double* knot_values) const {
    if (left == kNone) return 0;
    const double left_value = knot_values[left];
    return left_value + (fraction > 0 ? fraction * (knot_values[left + 1] - left_value) : 0);
  }
};

KnotPosition locate_value(Span<const double> knots, double value, bool is_categorical) {
  const Index left = std::upper_bound(knots.begin(), knots.end(), value) - knots.begin() - 1;
  if (is_categorical) return {left >= 0 && knots[left] == value ? left : kNone, 0};
  if (left < 0 || left == knots.size - 1) return {std::max<Index>(left, 0), 0};
  return {left, (value - knots[left]) / (knots[left + 1] - knots[left])};
}

KnotPosition locate_row(const FeatureBasis& basis, const FeatureMatrix& x, Index row) {
  return locate_value(basis.knots, x.x(row, basis.feature), basis.is_categorical);
}

// An indicator for each of the most frequent levels.
FeatureBasis make_categorical_basis(int feature, const Doubles& values, int level_count) {
  Doubles counts(level_count);
  for (const double value : values) ++counts[static_cast<Index>(value) - 1];
  std::vector<int> levels = make_index_sequence(level_count);
  std::stable_sort(levels.begin(), levels.end(),
                   [&](int a, int b) { return counts[a] > counts[b]; });
  levels.resize(std::min<Index>(level_count, kAdditive.max_level_count));
  std::sort(levels.begin(), levels.end());

  FeatureBasis basis;
  basis.feature = feature;
  basis.is_categorical = true;
  for (const int level : levels) {
    Doubles indicator(levels.size());
    // Two levels then have the same prior contrast as the values of a standardised binary feature.
    indicator[basis.knots.size()] = std::sqrt(2.0);
    basis.knots.push_back(level + 1);
    basis.functions[RidgeDesign::kLinear].push_back(indicator);
  }
  if (level_count <= kAdditive.max_time_varying_level_count)
    basis.functions[RidgeDesign::kTimeVarying] = basis.functions[RidgeDesign::kLinear];
  return basis;
}

// Centres and scales piecewise-linear functions over a sample of a feature's values.
class FunctionStandardiser {
 public:
  FunctionStandardiser(const Doubles& knots, const Doubles& values)
      : means_(knots.size()), mean_squares_(knots.size()), cross_moments_(knots.size()) {
    const auto count = static_cast<double>(values.size());
    for (const double value : values) {
      const auto [left, fraction] = locate_value(knots, value, /*is_categorical=*/false);
      means_[left] += (1 - fraction) / count;
      mean_squares_[left] += square(1 - fraction) / count;
      if (fraction == 0) continue;
      means_[left + 1] += fraction / count;
      mean_squares_[left + 1] += square(fraction) / count;
      cross_moments_[left] += 2 * fraction * (1 - fraction) / count;
    }
  }

  Doubles standardise(Doubles function, double standard_deviation) const {
    const Index size = length(function);
    const double mean = std::inner_product(function.begin(), function.end(), means_.begin(), 0.0);
    for (double& value : function) value -= mean;
    double variance = 1e-12;
    for (Index k = 0; k < size; ++k) {
      const double cross_term = k + 1 < size ? cross_moments_[k] * function[k + 1] : 0;
      variance += function[k] * (mean_squares_[k] * function[k] + cross_term);
    }
    if (size == 2) {
      variance =
          std::max(variance, kAdditive.min_indicator_variance * square(function[1] - function[0]));
    }
    for (double& value : function) value *= standard_deviation / std::sqrt(variance);
    return function;
  }

 private:
  // Of the knots' hat functions. A cross moment is twice the mean product with the next one.
  Doubles means_;
  Doubles mean_squares_;
  Doubles cross_moments_;
};

// Above the default frequency there are two knots for each half cycle, closer together at the ends.
Doubles make_knot_probabilities(int max_frequency) {
  if (max_frequency == AdditiveModelFitter::kDefaultMaxFrequency)
    return {kAdditive.knot_probabilities.begin(), kAdditive.knot_probabilities.end()};
  const int knot_count = 2 * max_frequency + 1;
  Doubles probabilities;
  for (int k = 0; k < knot_count; ++k)
    probabilities.push_back((1 - std::cos(kPi * (k + 0.5) / knot_count)) / 2);
  return probabilities;
}

// The linear functions are the value and its normal score, which together approximate a logarithm.
// The nonlinear ones are cosines of the rank, whose scale decreases with their frequency.
FeatureBasis make_numeric_basis(int feature, Doubles values, int max_frequency) {
  // Tukey's lambda distribution with this parameter approximates the normal.
  constexpr double kTukeyLambda = 0.14;
  std::sort(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  FeatureBasis basis;
  basis.feature = feature;
  Doubles& knots = basis.knots;
  for (const double probability : make_knot_probabilities(max_frequency))
    knots.push_back(values[static_cast<Index>(probability * count)]);
  knots.erase(std::unique(knots.begin(), knots.end()), knots.end());
  if (knots.size() < 2) return basis;

  Doubles ranks;
  Doubles normal_scores;
  Doubles scaled_knots;
  for (const double knot : knots) {
    const auto [first, last] = std::equal_range(values.begin(), values.end(), knot);
    const Index rank_sum = (first - values.begin()) + (last - values.begin());
    const double rank = static_cast<double>(rank_sum) / (2 * count);
    ranks.push_back(rank);
    normal_scores.push_back(std::pow(rank, kTukeyLambda) - std::pow(1 - rank, kTukeyLambda));
    scaled_knots.push_back((knot - knots[0]) / (knots.back() - knots[0]));
  }
  const FunctionStandardiser standardiser(knots, values);
  const auto add_function = [&](RidgeDesign::Kind kind, const Doubles& function, double scale) {
    basis.functions[kind].push_back(standardiser.standardise(function, scale));
  };
  const bool is_binary = knots.size() == 2;
  const bool is_detailed = max_frequency != AdditiveModelFitter::kDefaultMaxFrequency;
  // The outermost knots of a detailed basis have so few rows that normal scores would overfit them.
  add_function(RidgeDesign::kLinear, is_detailed ? ranks : normal_scores,
               is_binary ? 1 : std::sqrt(0.5));
  if (!is_binary) add_function(RidgeDesign::kLinear, scaled_knots, std::sqrt(0.5));
  add_function(RidgeDesign::kTimeVarying, normal_scores, 1);
  // With many frequencies, the spectrum is that of a cubic smoothing spline.
  const double decay = is_detailed ? 2 : 1;
  for (int frequency = 2; frequency <= max_frequency && frequency < length(knots); ++frequency) {
    Doubles cosine;
    for (const double rank : ranks) cosine.push_back(std::cos(frequency * kPi * rank));
    add_function(RidgeDesign::kNonlinear, cosine, std::pow(frequency - 1, -decay));
  }
  return basis;
}

Index count_basis_functions(const FeatureBasis& basis) {
  Index count = 0;
  for (const std::vector<Doubles>& functions : basis.functions) count += length(functions);
  return count;
}

// For each basis, the largest score test statistic of its linear functions.
Doubles compute_score_statistics(const std::vector<FeatureBasis>& bases, const FeatureMatrix& x,
                                 Span<const int> rows, const RegressionLoss& loss) {
  const Doubles intercepts = loss.compute_initial_intercepts();
  Doubles gradients;
  for (const int row : rows)
    gradients.push_back(
        loss.differentiate(row, {}, intercepts.data()).gradient[RowDerivatives::kMain]);
  Doubles statistics(bases.size());
  for (Index b = 0; b < length(bases); ++b) {
    for (const Doubles& function : bases[b].functions[RidgeDesign::kLinear]) {
      double sum = 0;
      double variance = 1e-12;
      for (Index i = 0; i < rows.size; ++i) {
        const double term =
            gradients[i] * locate_row(bases[b], x, rows[i]).interpolate(function.data());
        sum += term;
        variance += square(term);
      }
      statistics[b] = std::max(statistics[b], square(sum) / variance);
    }
  }
  return statistics;
}

// If the bases have too many functions, keeps those with the largest score statistics.
std::vector<const FeatureBasis*> screen_bases(const std::vector<FeatureBasis>& bases,
                                              const FeatureMatrix& x, Span<const int> rows,
                                              const RegressionLoss& loss) {
  Index total_count = 0;
  for (const FeatureBasis& basis : bases) total_count += count_basis_functions(basis);
  std::vector<int> order = make_index_sequence(length(bases));
  if (total_count > kAdditive.max_column_count) {
    const Doubles statistics = compute_score_statistics(bases, x, rows, loss);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return statistics[a] > statistics[b]; });
  }
  std::vector<const FeatureBasis*> selected;
  Index column_count = 0;
  for (const int index : order) {
    const Index function_count = count_basis_functions(bases[index]);
    column_count += function_count;
    if (column_count > kAdditive.max_column_count) break;
    if (function_count > 0) selected.push_back(&bases[index]);
  }
  return selected;
}

// The design matrix of some bases, and the conversion of its coefficients to a model.
class AdditiveDesign {
 public:
  AdditiveDesign(std::vector<const FeatureBasis*> bases, bool uses_time_slope)
      : bases_(std::move(bases)) {
    add_columns({RidgeDesign::kLinear, RidgeDesign::kNonlinear});
    design_.main_column_count = design_.column_count;
    if (uses_time_slope) add_columns({RidgeDesign::kTimeVarying});
  }

  const RidgeDesign& evaluate(const FeatureMatrix& x, Span<const int> rows) {
    design_.values.resize(rows.size * design_.column_count);
    std::vector<KnotPosition> positions(bases_.size());
    for (Index i = 0; i < rows.size; ++i) {
      for (Index b = 0; b < length(bases_); ++b) positions[b] = locate_row(*bases_[b], x, rows[i]);
      for (Index j = 0; j < design_.column_count; ++j) {
        if (columns_[j].function == nullptr) continue;
        design_.values[i * design_.column_count + j] =
            positions[columns_[j].basis].interpolate(columns_[j].function->data());
      }
    }
    return design_;
  }

  // `parameters` is from fit_ridge().
  AdditiveModel make_model(const Doubles& parameters) const {
    std::vector<int> features;
    std::vector<int> knot_ends;
    Doubles knots;
    for (const FeatureBasis* basis : bases_) {
      features.push_back(basis->feature);
      knots.insert(knots.end(), basis->knots.begin(), basis->knots.end());
      knot_ends.push_back(static_cast<int>(knots.size()));
    }
    Doubles main_effects(knots.size());
    Doubles time_slopes(knots.size());
    for (Index j = 0; j < design_.column_count; ++j) {
      if (columns_[j].function == nullptr) continue;
      const Doubles& function = *columns_[j].function;
      Doubles& effects = j < design_.main_column_count ? main_effects : time_slopes;
      const Index first_knot = knot_ends[columns_[j].basis] - length(function);
      for (Index k = 0; k < length(function); ++k)
        effects[first_knot + k] += parameters[j] * function[k];
    }
    AdditiveModel model;
    model.features = std::move(features);
    model.knot_ends = std::move(knot_ends);
    model.knots = std::move(knots);
    model.main_effects = std::move(main_effects);
    model.time_slopes = std::move(time_slopes);
    model.intercepts = Doubles(parameters.begin() + design_.column_count, parameters.end());
    return model;
  }

 private:
  struct Column {
    Index basis = 0;
    const Doubles* function = nullptr;  // Null for padding.
  };

  // Adds a group for each basis and each of `kinds`, and then padding.
  void add_columns(std::initializer_list<RidgeDesign::Kind> kinds) {
    for (Index b = 0; b < length(bases_); ++b) {
      for (const RidgeDesign::Kind kind : kinds) {
        for (const Doubles& function : bases_[b]->functions[kind]) {
          columns_.push_back({b, &function});
          design_.column_groups.push_back(static_cast<int>(design_.group_kinds.size()));
        }
        design_.group_kinds.push_back(kind);
      }
    }
    design_.column_count = round_up(length(columns_), kDoublePadding);
    columns_.resize(design_.column_count);
    design_.column_groups.resize(design_.column_count, RidgeDesign::kPaddingGroup);
  }

  std::vector<const FeatureBasis*> bases_;
  std::vector<Column> columns_;
  RidgeDesign design_;
};

}  // namespace

LinearPredictors AdditiveModel::predict(const FeatureMatrix& x, Index row) const {
  LinearPredictors sum;
  for (Index term = 0; term < features.size(); ++term) {
    const int first_knot = term > 0 ? knot_ends[term - 1] : 0;
    const KnotPosition position =
        locate_value({&knots[first_knot], knot_ends[term] - first_knot}, x.x(row, features[term]),
                     x.uses_level_mask(features[term]));
    sum.main += position.interpolate(&main_effects[first_knot]);
    sum.time_slope += position.interpolate(&time_slopes[first_knot]);
  }
  return sum;
}

void AdditiveModel::serialize(Archive& archive) {
  archive.field("features", features);
  archive.field("knot_ends", knot_ends, features.size());
  archive.field("knots", knots, features.empty() ? 0 : knot_ends[features.size() - 1]);
  archive.field("main_effects", main_effects, knots.size());
  archive.field("time_slopes", time_slopes, knots.size());
  archive.field("intercepts", intercepts);
}

AdditiveModelFitter::AdditiveModelFitter(const FeatureMatrix& x, Span<const int> features,
                                         Runtime& runtime, int max_frequency)
    : x_(x), sampled_rows_(make_index_sequence(x.x.rows)), bases_(features.size) {
  if (x.x.rows > kAdditive.max_row_count) {
    Random(0, 0).shuffle(sampled_rows_, kAdditive.max_row_count);
    sampled_rows_.resize(kAdditive.max_row_count);
  }
  runtime.parallel_for(features.size, [&](Index index, int) {
    const int feature = features[index];
    Doubles values;
    for (const int row : sampled_rows_) values.push_back(x.x(row, feature));
    bases_[index] = x.uses_level_mask(feature)
                        ? make_categorical_basis(feature, values, x.level_counts[feature])
                        : make_numeric_basis(feature, std::move(values), max_frequency);
  });
}

AdditiveModel AdditiveModelFitter::fit(const RegressionLoss& loss, Span<const int> excluded_rows,
                                       const Runtime& runtime) const {
  std::vector<int> is_excluded(x_.x.rows);
  for (const int row : excluded_rows) is_excluded[row] = 1;
  std::vector<int> rows;
  for (const int row : sampled_rows_) {
    if (is_excluded[row] == 0) rows.push_back(row);
  }
  AdditiveDesign design(screen_bases(bases_, x_, rows, loss), loss.uses_time_slope());
  return design.make_model(fit_ridge(design.evaluate(x_, rows), rows, loss, runtime));
}

}  // namespace metatrees
