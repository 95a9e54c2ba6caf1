#include "conjugate/hurdle.h"

#include "conjugate/categorical.h"

namespace metatrees {
namespace {

// Implements the EvidenceScorer methods for both the family and its fast scorer: `Base` is
// ConjugateFamily or EvidenceScorer. Part 0 is the continuous part, and part 1 + i is point mass i.
template <class Base>
class HurdleScorer : public Base {
 public:
  HurdleScorer(std::unique_ptr<Base> continuous, Doubles point_masses, Doubles alpha,
               Index regressor_count)
      : continuous_(std::move(continuous)),
        part_family_(std::move(alpha)),
        point_masses_(std::move(point_masses)),
        regressor_count_(regressor_count),
        counts_offset_(continuous_->get_statistics_size()) {}

  Index get_statistics_size() const override { return counts_offset_ + get_part_count(); }

  void add_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    const RowIndices continuous_rows = count_parts(records, rows, 1, statistics + counts_offset_);
    if (continuous_rows.size > 0) continuous_->add_rows(records, continuous_rows, statistics);
  }

  void remove_rows(const PackedRows& records, RowIndices rows, double* statistics) override {
    const RowIndices continuous_rows = count_parts(records, rows, -1, statistics + counts_offset_);
    if (continuous_rows.size > 0) continuous_->remove_rows(records, continuous_rows, statistics);
  }

  void merge_statistics(double* statistics, const double* other, double sign) override {
    continuous_->merge_statistics(statistics, other, sign);
    part_family_.merge_statistics(statistics + counts_offset_, other + counts_offset_, sign);
  }

  double compute_log_evidence(const double* statistics) override {
    const bool has_continuous_rows = statistics[0] > 0;
    return (has_continuous_rows ? continuous_->compute_log_evidence(statistics) : 0) +
           part_family_.compute_log_evidence(statistics + counts_offset_);
  }

  // After this call, the scorer must be used with `records` only.
  void cache_point_mass_indices(const PackedRows& records) {
    for (int row = 0; row < length(records.weight); ++row) {
      point_mass_indices_.push_back(find_point_mass(records, row));
    }
  }

 protected:
  Index get_part_count() const { return 1 + length(point_masses_); }

  // Returns the index of the row's response in point_masses_, or their count if it is absent.
  int find_point_mass(const PackedRows& records, int row) const {
    const double y = records[row][regressor_count_];
    const auto position = std::find(point_masses_.begin(), point_masses_.end(), y);
    return static_cast<int>(position - point_masses_.begin());
  }

  // Adds `sign` times each row's weight to the count of its part. Returns the continuous part's
  // rows, which are valid until the next call.
  RowIndices count_parts(const PackedRows& records, RowIndices rows, double sign, double* counts) {
    if (length(continuous_rows_) < rows.size) continuous_rows_.resize(rows.size);
    Index continuous_count = 0;
    double continuous_weight = 0;
    for (const int row : rows) {
      const Index index =
          point_mass_indices_.empty() ? find_point_mass(records, row) : point_mass_indices_[row];
      if (index < length(point_masses_)) {
        counts[1 + index] += sign * records.weight[row];
      } else {
        continuous_rows_[continuous_count] = row;
        ++continuous_count;
        continuous_weight += records.weight[row];
      }
    }
    counts[0] += sign * continuous_weight;
    return {continuous_rows_.data(), continuous_count};
  }

  std::unique_ptr<Base> continuous_;
  CategoricalFamily part_family_;
  Doubles point_masses_;
  Index regressor_count_;
  Index counts_offset_;  // Of the parts' counts within the statistics.

 private:
  std::vector<int> continuous_rows_;
  std::vector<int> point_mass_indices_;
};

class HurdleFamily : public HurdleScorer<ConjugateFamily> {
 public:
  using HurdleScorer::HurdleScorer;

  std::unique_ptr<ConjugateFamily> clone() const override {
    return std::make_unique<HurdleFamily>(continuous_->clone(), point_masses_, part_family_.alpha,
                                          regressor_count_);
  }

  std::unique_ptr<EvidenceScorer> make_scorer(const PackedRows& records) const override {
    auto scorer = std::make_unique<HurdleScorer<EvidenceScorer>>(
        continuous_->make_scorer(records), point_masses_, part_family_.alpha, regressor_count_);
    scorer->cache_point_mass_indices(records);
    return scorer;
  }

  Index get_model_size() const override { return alpha_offset_ + get_part_count(); }
  Index get_parameter_count() const override {
    return continuous_->get_parameter_count() + get_part_count();
  }

  void prepare_small_samples(PackedRows& records) override {
    continuous_->prepare_small_samples(records);
  }

  double compute_small_sample_log_evidence(const PackedRows& records, RowIndices rows) override {
    part_counts_.assign(get_part_count(), 0);
    const RowIndices continuous_rows = count_parts(records, rows, 1, part_counts_.data());
    const double continuous_log_evidence =
        continuous_rows.size == 0
            ? 0
            : continuous_->compute_small_sample_log_evidence(records, continuous_rows);
    return continuous_log_evidence + part_family_.compute_log_evidence(part_counts_.data());
  }

  void compute_posterior(const double* statistics, double* model) override {
    continuous_->compute_posterior(statistics, model);
    part_family_.compute_posterior(statistics + counts_offset_, model + alpha_offset_);
  }

  Doubles compute_hyperparameters(const double* statistics) override {
    Doubles hyperparameters = continuous_->compute_hyperparameters(statistics);
    const Doubles alpha = part_family_.compute_hyperparameters(statistics + counts_offset_);
    hyperparameters.insert(hyperparameters.end(), alpha.begin(), alpha.end());
    return hyperparameters;
  }

  void add_component(const double* model, const double* x, PredictionTarget target, double weight,
                     Mixture& out) override {
    const double* alpha = model + alpha_offset_;
    const double concentration = std::accumulate(alpha, alpha + get_part_count(), 0.0);
    const double continuous_probability = alpha[0] / concentration;
    if (!target.is_mean) {
      continuous_->add_component(model, x, target, weight * continuous_probability, out);
      add_point_mass_parts(alpha, weight / concentration, out);
      return;
    }
    // The mean response is the sum over parts of probability times mean. A Student t distribution
    // matches its first two moments.
    continuous_->add_component(model, x, target, weight, out);
    double* component = out[out.size() - 1];
    const double df = component[0];
    double& location = component[1];
    double& squared_scale = component[2];
    // Moments of the parts' means about the continuous part's mean.
    double first_moment = 0;
    double second_moment = 0;
    for (Index i = 0; i < length(point_masses_); ++i) {
      const double probability = alpha[1 + i] / concentration;
      first_moment += probability * (point_masses_[i] - location);
      second_moment += probability * square(point_masses_[i] - location);
    }
    const double between_variance = std::max(second_moment - square(first_moment), 0.0);
    location += first_moment;
    squared_scale = squared_scale * continuous_probability * (alpha[0] + 1) / (concentration + 1) +
                    between_variance / (concentration + 1) * (1 - 2 / df);
  }

  void add_marginal(const double* model, Index term, Mixture& out) override {
    continuous_->add_marginal(model, term, out);
  }

  void draw_parameters(const double* model, Random& random, double* parameters) override {
    continuous_->draw_parameters(model, random, parameters);
    part_family_.draw_parameters(model + alpha_offset_, random,
                                 parameters + continuous_->get_parameter_count());
  }

  void draw_response(const double* parameters, const double* x, Index class_index, Random& random,
                     double* y, double* mean) override {
    const double* probabilities = parameters + continuous_->get_parameter_count();
    continuous_->draw_response(parameters, x, class_index, random, y, mean);
    const int part = random.categorical({probabilities, get_part_count()});
    if (part > 0) *y = point_masses_[part - 1];
    *mean = std::inner_product(point_masses_.begin(), point_masses_.end(), probabilities + 1,
                               probabilities[0] * *mean);
  }

  void add_sampling_distribution(const double* parameters, const double* x, Mixture& out) override {
    const double* probabilities = parameters + continuous_->get_parameter_count();
    continuous_->add_sampling_distribution(parameters, x, out);
    out.weights.back() = probabilities[0];
    add_point_mass_parts(probabilities, 1, out);
  }

  Doubles compute_slope_log_bayes_factors(const double* model) override {
    return continuous_->compute_slope_log_bayes_factors(model);
  }

 private:
  // Gives point mass i the probability factor * part_weights[1 + i].
  void add_point_mass_parts(const double* part_weights, double factor, Mixture& out) const {
    for (Index i = 0; i < length(point_masses_); ++i) {
      out.add_point_mass(point_masses_[i], factor * part_weights[1 + i]);
    }
  }

  Index alpha_offset_ = continuous_->get_model_size();  // Of the concentrations within a model.
  Doubles part_counts_;
};

}  // namespace

std::unique_ptr<ConjugateFamily> make_hurdle_family(std::unique_ptr<ConjugateFamily> continuous,
                                                    Doubles point_masses, Doubles alpha,
                                                    Index regressor_count) {
  return std::make_unique<HurdleFamily>(std::move(continuous), std::move(point_masses),
                                        std::move(alpha), regressor_count);
}

}  // namespace metatrees
