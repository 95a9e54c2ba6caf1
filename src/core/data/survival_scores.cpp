#include "data/survival_scores.h"

namespace metatrees {
namespace {

// A row enters or leaves the risk set.
struct RiskSetChange {
  enum Kind { kEvent, kCensoring, kEntry };  // In their order at equal times.
  double time;
  Kind kind;
  Index row;
};

bool is_earlier_change(const RiskSetChange& a, const RiskSetChange& b) {
  return a.time < b.time || (a.time == b.time && a.kind < b.kind);
}

// Calls visit(changes) for each group of changes with the same time and kind, in order.
template <class Visitor>
void visit_risk_set_changes(const Observations& data, Visitor visit) {
  constexpr double kBeforeOrigin = -1;  // So that a row is at risk of an event at time 0.
  std::vector<RiskSetChange> changes;
  for (Index row = 0; row < data.y.rows; ++row) {
    const double entry = data.y(row, 2);
    const bool has_event = data.y(row, 1) > 0;
    changes.push_back({entry > 0 ? entry : kBeforeOrigin, RiskSetChange::kEntry, row});
    changes.push_back(
        {data.y(row, 0), has_event ? RiskSetChange::kEvent : RiskSetChange::kCensoring, row});
  }
  std::stable_sort(changes.begin(), changes.end(), is_earlier_change);
  for (auto first = changes.begin(); first != changes.end();) {
    const auto last = std::upper_bound(first, changes.end(), *first, is_earlier_change);
    visit(Span<const RiskSetChange>(&*first, last - first));
    first = last;
  }
}

// Cumulative weights by rank (Fenwick, 1994).
class FenwickTree {
 public:
  explicit FenwickTree(Index size) : sums_(size + 1) {}

  void add_weight(Index rank, double weight) {
    for (Index i = rank + 1; i < length(sums_); i += i & -i) sums_[i] += weight;
  }
  double sum_all() const { return sum_prefix(length(sums_) - 1); }
  // Includes half of the weight at `rank`.
  double sum_below(Index rank) const { return (sum_prefix(rank) + sum_prefix(rank + 1)) / 2; }

 private:
  double sum_prefix(Index count) const {
    double sum = 0;
    for (Index i = count; i > 0; i -= i & -i) sum += sums_[i];
    return sum;
  }

  Doubles sums_;
};

}  // namespace

KaplanMeierCurve compute_kaplan_meier(const Observations& data, bool is_for_censoring) {
  constexpr double kRoundingTolerance = 1e-9;
  const RiskSetChange::Kind counted_kind =
      is_for_censoring ? RiskSetChange::kCensoring : RiskSetChange::kEvent;
  KaplanMeierCurve curve;
  double at_risk = 0;
  double survival = 1;
  double log_variance = 0;
  visit_risk_set_changes(data, [&](Span<const RiskSetChange> changes) {
    double weight = 0;
    for (const RiskSetChange& change : changes) weight += data.get_weight(change.row);
    if (changes[0].kind == counted_kind) {
      const double remaining =
          at_risk - weight > kRoundingTolerance * weight ? at_risk - weight : 0;
      survival *= remaining / at_risk;
      log_variance += weight / (at_risk * remaining);
      curve.times.push_back(changes[0].time);
      curve.survival.push_back(survival);
      curve.log_variances.push_back(log_variance);
    }
    at_risk += changes[0].kind == RiskSetChange::kEntry ? weight : -weight;
  });
  return curve;
}

ConcordanceCounts count_concordant_pairs(const Observations& data, const Doubles& predicted_times) {
  Doubles sorted = predicted_times;
  std::sort(sorted.begin(), sorted.end());
  std::vector<Index> ranks;
  for (const double time : predicted_times)
    ranks.push_back(std::lower_bound(sorted.begin(), sorted.end(), time) - sorted.begin());

  ConcordanceCounts counts{Doubles(sorted.size()), Doubles(sorted.size())};
  FenwickTree at_risk(length(sorted));
  FenwickTree past_events(length(sorted));
  visit_risk_set_changes(data, [&](Span<const RiskSetChange> changes) {
    // A row survives the events before its exit, less those before its entry.
    const double sign = changes[0].kind == RiskSetChange::kEntry ? -1 : 1;
    for (const RiskSetChange& change : changes) {
      counts.concordant[change.row] += sign * past_events.sum_below(ranks[change.row]);
      counts.comparable[change.row] += sign * past_events.sum_all();
      at_risk.add_weight(ranks[change.row], -sign * data.get_weight(change.row));
    }
    if (changes[0].kind != RiskSetChange::kEvent) return;
    for (const RiskSetChange& change : changes) {
      counts.concordant[change.row] += at_risk.sum_all() - at_risk.sum_below(ranks[change.row]);
      counts.comparable[change.row] += at_risk.sum_all();
      past_events.add_weight(ranks[change.row], data.get_weight(change.row));
    }
  });
  return counts;
}

}  // namespace metatrees
