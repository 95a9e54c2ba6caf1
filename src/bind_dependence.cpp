// R bindings for joint draws and totals. A `spec` is from make_sampler_spec() in R.
#include <map>

#include "common/dense.h"
#include "convert_archive.h"
#include "convert_ensemble.h"
#include "joint_sampler.h"

using namespace metatrees;

namespace {

HeldOutResiduals read_held_out_residuals(SEXP residuals, Index row_count) {
  if (Rf_isNull(residuals) != 0) return {};
  const HeldOutResiduals result{read_matrix(get_field(residuals, "values")),
                                view_vector<double>(residuals, "origins")};
  check_integrity(result.values.rows == row_count);
  check_integrity(result.origins.size == 0 || result.origins.size == row_count);
  return result;
}

// Sums the terms of consecutive totals in order, so that no result depends on the threads. It holds
// the draws of one block of terms, and of the totals that those belong to.
class TotalCalculator {
 public:
  TotalCalculator(SEXP specs, SEXP terms, SEXP runtime_options)
      : runtime_(read_runtime(runtime_options)),
        term_sources_(view_vector<int>(terms, "sources")),
        term_weights_(view_vector<double>(terms, "weights")),
        term_counts_(view_vector<int>(terms, "counts")),
        block_(JointSampler::kMaxRowCount),
        mixtures_(term_counts_.size),
        summaries_(term_counts_.size) {
    for (SEXP spec : List(specs)) {
      sources_.push_back(
          {std::make_unique<JointSampler>(spec, JointSampler::Purpose::kTotal, runtime_options),
           read_seed(read_field<double>(spec, "seed"))});
    }
    for (int total = 0; total < term_counts_.size; ++total) {
      if (term_counts_[total] == 0) mixtures_[total].add_point_mass(0, 1);
      for (int position = 0; position < term_counts_[total]; ++position)
        terms_.push_back({total, position});
    }
    check_integrity(length(terms_) == term_sources_.size && length(terms_) == term_weights_.size);
  }

  void run() {
    for (Index begin = 0; begin < length(terms_); begin += length(block_)) {
      const Index end = std::min(begin + length(block_), length(terms_));
      draw_terms(begin, end);
      add_terms(begin, end);
      fit_complete_totals();
    }
  }

  List write_result() const {
    Doubles bounds;
    Doubles limits;
    Rcpp::NumericMatrix lattices = allocate_matrix(length(summaries_), 2);
    for (int total = 0; total < length(summaries_); ++total) {
      const AdditiveSummary& summary = summaries_[total];
      bounds.insert(bounds.end(), {summary.bounds.lower, summary.bounds.upper});
      limits.insert(limits.end(), {summary.limits.lower, summary.limits.upper});
      lattices(total, 0) = summary.lattice.origin;
      lattices(total, 1) = summary.lattice.spacing;
    }
    List mixtures = write_mixtures(mixtures_);
    mixtures["bounds"] = to_r(bounds);
    mixtures["limits"] = to_r(limits);
    return List::create(_["mixtures"] = mixtures, _["lattices"] = lattices);
  }

 private:
  struct Source {
    std::unique_ptr<JointSampler> sampler;
    uint64_t seed;
    Index drawn_row_count = 0;
  };
  struct Term {
    int total;
    int position;  // Within its total.
  };
  struct CompleteTotal {
    int total;
    Doubles draws;
  };

  void draw_terms(Index begin, Index end) {
    std::map<int, std::vector<RowDraws*>> rows_by_source;
    for (Index term = begin; term < end; ++term) {
      RowDraws& row = block_[term - begin];
      row.stream = terms_[term].position;
      row.draw_count = choose_draw_count(term_counts_[terms_[term].total]);
      rows_by_source[term_sources_[term] - 1].push_back(&row);
    }
    for (auto& [index, rows] : rows_by_source) {
      Source& source = sources_.at(index);
      check_integrity(source.drawn_row_count + length(rows) <= source.sampler->size());
      source.sampler->draw_rows(source.drawn_row_count, rows, source.seed);
      source.drawn_row_count += length(rows);
    }
  }

  void add_terms(Index begin, Index end) {
    for (Index term = begin; term < end; ++term) {
      const auto [total, position] = terms_[term];
      const RowDraws& row = block_[term - begin];
      if (position == 0) running_sums_.assign(row.draw_count, 0);
      add_scaled(running_sums_.data(), row.values.data(), term_weights_[term], row.draw_count);
      summaries_[total].add(row.summary, term_weights_[term]);
      if (position + 1 == term_counts_[total]) complete_totals_.push_back({total, running_sums_});
    }
  }

  void fit_complete_totals() {
    runtime_.parallel_for(length(complete_totals_), [&](Index index, int) {
      auto& [total, draws] = complete_totals_[index];
      mixtures_[total] = fit_total_mixture(std::move(draws), summaries_[total]);
    });
    complete_totals_.clear();
  }

  Runtime runtime_;
  Span<const int> term_sources_;  // One-based.
  Span<const double> term_weights_;
  Span<const int> term_counts_;  // For each total.
  std::vector<Source> sources_;
  std::vector<Term> terms_;
  std::vector<RowDraws> block_;
  Doubles running_sums_;
  std::vector<CompleteTotal> complete_totals_;
  std::vector<Mixture> mixtures_;
  std::vector<AdditiveSummary> summaries_;
};

}  // namespace

// `training` is from make_dependence_data() in R.
// [[Rcpp::export(rng = false)]]
SEXP fit_forest_dependence_cpp(SEXP training, SEXP runtime_options) {
  FitErrorData data;
  data.features = read_predictors(training);
  const Index row_count = data.features.x.rows;
  data.feature_importance = view_vector<double>(training, "feature_importance");
  data.keys = read_row_keys(training);
  data.weights = view_vector<double>(training, "weights");
  data.observation_counts = view_vector<double>(training, "observation_counts");
  data.precisions = view_vector<double>(training, "precisions");
  for (const auto values : {data.weights, data.observation_counts, data.precisions})
    check_integrity(values.size == row_count);
  check_integrity(data.feature_importance.size <= data.features.x.cols);
  const auto population = read_held_out_residuals(get_field(training, "population"), row_count);
  const auto conditional = read_held_out_residuals(get_field(training, "conditional"), row_count);
  Runtime runtime = read_runtime(runtime_options);
  ForestDependence dependence;
  runtime.parallel_for(1,
                       [&](Index, int) { dependence.fit(data, population, conditional, runtime); });
  return save_to_r(dependence);
}

// Returns joint draws as a matrix with the layout of an array of rows by draws by outcomes.
// [[Rcpp::export(rng = false)]]
SEXP simulate_jointly_cpp(SEXP spec, int draw_count, SEXP runtime_options) {
  JointSampler sampler(spec, JointSampler::Purpose::kSimulation, runtime_options);
  const uint64_t seed = read_seed(read_field<double>(spec, "seed"));
  const Index outcome_count = read_field<int>(spec, "outcome_count");
  Rcpp::NumericMatrix draws = allocate_matrix(sampler.size(), draw_count * outcome_count);
  double* out = draws.begin();
  std::vector<RowDraws> block(JointSampler::kMaxRowCount);
  for (Index first_draw = 0; first_draw < draw_count; first_draw += JointSampler::kMaxDrawCount) {
    const Index count = std::min(draw_count - first_draw, JointSampler::kMaxDrawCount);
    for (Index first_row = 0; first_row < sampler.size(); first_row += length(block)) {
      std::vector<RowDraws*> rows;
      for (Index k = 0; k < std::min(sampler.size() - first_row, length(block)); ++k) {
        block[k].stream = first_row + k;
        block[k].draw_count = count;
        rows.push_back(&block[k]);
      }
      sampler.draw_rows(first_row, rows, derive_key(seed, first_draw));
      for (Index value = 0; value < count * outcome_count; ++value) {
        const Index column = first_draw + value % count + value / count * draw_count;
        for (Index k = 0; k < length(rows); ++k)
          out[first_row + k + column * sampler.size()] = rows[k]->values[value];
      }
    }
  }
  return draws;
}

// `terms` has the `counts` of each total's terms, and for all terms in turn
// their nonzero `weights` and their `sources`. Those index `specs`, whose rows are used in order.
// Returns the stored `mixtures`, with bounds for each, and their `lattices`.
// [[Rcpp::export(rng = false)]]
SEXP compute_totals_cpp(SEXP specs, SEXP terms, SEXP runtime_options) {
  TotalCalculator calculator(specs, terms, runtime_options);
  calculator.run();
  return calculator.write_result();
}
