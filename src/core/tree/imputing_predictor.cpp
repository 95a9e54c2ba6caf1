#include "tree/imputing_predictor.h"

#include <cstring>

namespace metatrees {
namespace {

// Donors are chosen among this many evenly spaced training rows. Chosen empirically.
constexpr Index kMaxDonorCandidates = 400;
// Caps one numeric feature's contribution to a distance, in units of its scale. Chosen empirically.
constexpr double kMaxFeatureDistance = 3;
// Random jitter of this size breaks ties between distances independently of the row order.
constexpr double kTieBreakingJitter = 1e-5;
// The donors' dispersion is half the distance between their quantiles at 1/6 and 5/6, which is
// about one standard deviation of a normal distribution. Local density is measured over 1/6 of the
// donors.
constexpr Index kQuantileDivisor = 6;

// The mixture components [begin, end) of one donor, and their weighted mean.
struct DonorPrediction {
  double mean;
  Index begin;
  Index end;
};

// Adaptive kernel smoothing of the donors' predictions. A small sample of donors underestimates the
// density between and beyond their means, so each donor's scale is inflated. The kernel is narrower
// where donors are dense, which preserves separate modes.
void smooth_donor_predictions(std::vector<DonorPrediction>& donors, double bandwidth,
                              Mixture& out) {
  std::sort(donors.begin(), donors.end(),
            [](const DonorPrediction& a, const DonorPrediction& b) { return a.mean < b.mean; });
  const Index donor_count = length(donors);
  const Index neighbour_count = std::max<Index>(donor_count / kQuantileDivisor, 1);
  const double lower_quantile = donors[donor_count / kQuantileDivisor].mean;
  const double upper_quantile =
      donors[donor_count * (kQuantileDivisor - 1) / kQuantileDivisor].mean;
  const double dispersion = (upper_quantile - lower_quantile) / 2;
  for (Index i = 0; i < donor_count; ++i) {
    // The shortest interval that contains donor i and neighbour_count others.
    double min_interval = kInfinity;
    for (Index first = std::max<Index>(i - neighbour_count, 0);
         first <= i && first + neighbour_count < donor_count; ++first) {
      const double interval = donors[first + neighbour_count].mean - donors[first].mean;
      min_interval = std::min(min_interval, interval);
    }
    const double kernel_sd = bandwidth * std::min(dispersion, kQuantileDivisor * min_interval);
    for (Index c = donors[i].begin; c < donors[i].end; ++c) {
      double& squared_scale = out[c][2];
      squared_scale += square(kernel_sd);
    }
  }
}

// A missing value is R's NA, the NaN with the payload 1954. Any other NaN is an unseen level.
bool is_unseen_level(double value) {
  constexpr uint32_t kMissingPayload = 1954;
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return std::isnan(value) && static_cast<uint32_t>(bits) != kMissingPayload;
}

// The feature whose missing code marks the missing training values of `feature`: its missing
// indicator, or itself. kNone if they are not marked.
int find_missing_marker(const ImputationSettings& imputation, int feature) {
  if (feature >= imputation.missing_codes.size) return kNone;
  if (imputation.missing_codes[feature] > 0) return feature;
  const Span<const int> sources = imputation.indicator_sources;
  const int* indicator = std::find(sources.begin(), sources.end(), feature + 1);
  return indicator == sources.end() ? kNone : static_cast<int>(indicator - sources.begin());
}

}  // namespace

int ImputingPredictor::load_row(Index row) {
  missing_features_.clear();
  unseen_level_donors_.clear();
  for (int j = 0; j < x_.cols; ++j) point_[j] = x_(row, j);
  for (int j = 0; j < x_.cols; ++j) {
    if (!std::isnan(point_[j])) continue;
    if (is_unseen_level(point_[j]) && find_missing_marker(imputation_, j) != kNone) {
      unseen_level_donors_.emplace_back(j, find_donors(j));
    } else {
      missing_features_.push_back(j);
    }
  }
  Index imputation_count = 1;
  if (!missing_features_.empty()) {
    donors_ = find_donors(kNone);
    imputation_count = length(donors_);
  }
  for (const auto& [feature, donors] : unseen_level_donors_)
    imputation_count = std::max(imputation_count, length(donors));
  return static_cast<int>(imputation_count);
}

const std::vector<Index>& ImputingPredictor::get_donor_candidates(int feature) {
  std::vector<Index>& candidates = donor_candidates_[feature];
  if (!candidates.empty()) return candidates;
  const MatrixView training_x = training_features_.x;
  std::vector<Index> observed_rows;
  if (feature != kNone) {
    const int marker = find_missing_marker(imputation_, feature);
    for (Index row = 0; row < training_x.rows; ++row) {
      if (training_x(row, marker) != imputation_.missing_codes[marker])
        observed_rows.push_back(row);
    }
  }
  const Index row_count = observed_rows.empty() ? training_x.rows : length(observed_rows);
  const Index candidate_count = std::min(row_count, kMaxDonorCandidates);
  for (Index c = 0; c < candidate_count; ++c) {
    const Index index = c * row_count / candidate_count;
    candidates.push_back(observed_rows.empty() ? index : observed_rows[index]);
  }
  return candidates;
}

void ImputingPredictor::compute_feature_scales() {
  const MatrixView training_x = training_features_.x;
  const std::vector<Index>& candidates = get_donor_candidates(kNone);
  const Index candidate_count = length(candidates);
  for (Index j = 0; j < x_.cols; ++j) {
    double total_difference = 0;
    for (Index c = 0; c < candidate_count; ++c) {
      const Index paired_row = candidates[(c + candidate_count / 2) % candidate_count];
      total_difference += std::abs(training_x(candidates[c], j) - training_x(paired_row, j));
    }
    feature_scales_.push_back(total_difference / static_cast<double>(candidate_count));
  }
}

// The distance sums over the observed features: a mismatch indicator for a factor, and a capped,
// scaled absolute difference otherwise.
ImputingPredictor::Donors ImputingPredictor::find_donors(int feature) {
  if (feature_scales_.empty()) compute_feature_scales();
  const MatrixView training_x = training_features_.x;
  Donors donors;
  for (const Index row : get_donor_candidates(feature)) {
    const double jitter = kTieBreakingJitter * Random(0, donors.size()).uniform();
    donors.emplace_back(jitter, row);
  }
  for (Index j = 0; j < x_.cols; ++j) {
    if (std::isnan(point_[j]) || feature_scales_[j] == 0) continue;
    const bool is_factor = training_features_.level_counts[j] > 0;
    for (auto& [distance, row] : donors) {
      const double difference = std::abs(training_x(row, j) - point_[j]);
      distance += is_factor ? static_cast<double>(difference > 0)
                            : std::min(difference / feature_scales_[j], kMaxFeatureDistance);
    }
  }
  const Index donor_count = std::min<Index>(imputation_.donor_count, length(donors));
  std::partial_sort(donors.begin(), donors.begin() + donor_count, donors.end());
  donors.resize(donor_count);
  return donors;
}

const double* ImputingPredictor::impute_row(int imputation_index) {
  for (const int feature : missing_features_) {
    point_[feature] = training_features_.x(donors_[imputation_index].second, feature);
  }
  for (const auto& [feature, donors] : unseen_level_donors_) {
    const Index donor_row = donors[imputation_index % length(donors)].second;
    point_[feature] = training_features_.x(donor_row, feature);
  }
  return point_.data();
}

void ImputingPredictor::predict_mixture(Index row, Mixture& out) {
  const int imputation_count = load_row(row);
  std::vector<DonorPrediction> predictions;
  for (int i = 0; i < imputation_count; ++i) {
    const Index begin = out.size();
    add_components(impute_row(i), get_exposure(row), i, imputation_count, out);
    // Only univariate Student t components are smoothed.
    if (imputation_count == 1 || out.family != ComponentFamily::kStudent ||
        out.get_dimension() != 1) {
      continue;
    }
    double total_weight = 0;
    double weighted_sum = 0;
    for (Index c = begin; c < out.size(); ++c) {
      const double location = out[c][1];
      total_weight += out.weights[c];
      weighted_sum += out.weights[c] * location;
    }
    if (total_weight > 0) predictions.push_back({weighted_sum / total_weight, begin, out.size()});
  }
  if (predictions.size() > 1) smooth_donor_predictions(predictions, imputation_.bandwidth, out);
}

}  // namespace metatrees
