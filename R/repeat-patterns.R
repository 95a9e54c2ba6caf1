# Whether the repeats of a table's distinct rows can be independent observations. Independent rows
# coincide only where the possible rows are densely sampled, so repeats of sparse rows are copies.
#
# A cell is a set of rows with the same predictors.

# All of these settings are chosen empirically.
duplicate_row_rule <- list(
  max_mixed_fraction = 0.1, # Of the cells with several rows, those with several responses.
  min_divisor_rows = 10, # Distinct rows whose repeat counts are unlikely to share a divisor.
  max_sample_rows = 2000, # On which the values of each predictor are counted.
  max_discrete_values = 10, # A numeric predictor with more is continuous.
  max_possible_cell_ratio = 20, # Possible cells per observed cell.
  min_sparse_rows = 30, # Fewer distinct rows, or distinct responses, are no evidence of sparsity.
  max_excess_repeat_fraction = 1 / 4, # See compute_excess_repeat_fraction().
  max_sparse_occupancy = 1 / 2, # The fraction of the possible rows that occur.
  min_singleton_fraction = 1 / 4, # Of the distinct rows in a sparse sample, those that occur once.
  max_copy_count = 20 # Among sparse rows, a larger median repeat count is not due to copying.
)

# `distinct` is from find_distinct_rows(), and `repeat_counts` has a value for each distinct row.
# Returns the `counts` of independent observations, whether copies contain a repeat count so large
# that it is a point mass (`has_point_mass`), and the `pattern`:
#
# * "continuous": the predictors have too many possible values for rows to coincide;
# * "sparse": they could coincide, but too many possible rows are absent for these counts;
# * "dense": the counts are independent, and most of the possible rows occur;
# * "partial": the counts are independent, although most of the possible rows do not occur.
classify_repeats <- function(model, distinct, repeat_counts) {
  rule <- duplicate_row_rule
  if (all(repeat_counts == 1)) {
    return(list(counts = repeat_counts, pattern = "partial"))
  }
  cell_ids <- distinct$cell_ids
  cell_sizes <- sum_by_id(repeat_counts, cell_ids)
  # Responses that differ within a cell show that its rows were drawn independently.
  has_mixed_cells <- mean(tabulate(cell_ids)[cell_sizes > 1] > 1) > rule$max_mixed_fraction
  cell_occupancy <- compute_cell_occupancy(model, distinct)
  if (!has_mixed_cells && cell_occupancy <= 1 / rule$max_possible_cell_ratio) {
    return(list(counts = rep(1, length(cell_ids)), pattern = "continuous"))
  }

  y <- model$rows$y[distinct$first_rows, , drop = FALSE]
  value_ids <- rank_response_values(y)
  # Without mixed cells the response may be a function of the predictors, with one value per cell.
  values_per_cell <- if (has_mixed_cells) max(value_ids) else 1
  occupancy <- cell_occupancy * length(cell_ids) / (max(cell_ids) * values_per_cell)
  counts <- if (has_mixed_cells) remove_common_divisor(repeat_counts, y[, 1]) else repeat_counts
  has_many_values <- has_mixed_cells && max(value_ids) >= rule$min_sparse_rows
  # A response with few values also repeats where it is predictable, so it needs more evidence: a
  # sample that misses most possible rows has many singletons (Good, 1953).
  lacks_singletons <- length(counts) >= rule$min_sparse_rows &&
    occupancy < rule$max_sparse_occupancy &&
    mean(counts == 1) < rule$min_singleton_fraction &&
    !is_response_deterministic(value_ids, cell_ids, occupancy)
  is_sparse <- (has_many_values || lacks_singletons) &&
    compute_excess_repeat_fraction(y, value_ids, cell_ids, counts) > rule$max_excess_repeat_fraction
  if (is_sparse) {
    return(c(count_copied_observations(counts, value_ids, has_many_values), pattern = "sparse"))
  }
  list(counts = counts, pattern = if (occupancy < rule$max_sparse_occupancy) "partial" else "dense")
}

# The fraction of the possible combinations of predictor values that occur. A numeric predictor
# could also have fallen between its observed values. Calendar features follow from their date.
compute_cell_occupancy <- function(model, distinct) {
  rule <- duplicate_row_rule
  dates <- model$recipe$columns[has_calendar(model$recipe$columns)]
  calendar_features <- lapply(dates, find_calendar_features, features = model$recipe$features)
  features <- setdiff(seq_len(ncol(model$x)), unlist(calendar_features))
  sample <- model$x[utils::head(distinct$first_rows, rule$max_sample_rows), features, drop = FALSE]
  value_counts <- as.double(apply(sample, 2, vctrs::vec_unique_count))
  is_continuous <- model$level_counts[features] == 0 & value_counts > rule$max_discrete_values
  occupancy <- max(distinct$cell_ids) / prod(value_counts^(1 + is_continuous))
  if (occupancy <= 1 / rule$max_possible_cell_ratio) {
    return(occupancy)
  }
  # A predictor that a finer one determines, as a town does its region, adds no combinations.
  columns <- order(value_counts)[sort(value_counts) > 1]
  is_nested <- vapply(
    seq_along(columns),
    function(k) {
      determines_column <- function(j) {
        vctrs::vec_unique_count(sample[, c(j, columns[k])]) == value_counts[j]
      }
      any(vapply(columns[-seq_len(k)], determines_column, TRUE))
    },
    TRUE
  )
  min(occupancy * prod(value_counts[columns[is_nested]]), 1)
}

# Whether no cell has two responses, although that is significant at the 5% level if the cells have
# the same response distribution. About `occupancy` / 2 of them would have a second observation.
is_response_deterministic <- function(value_ids, cell_ids, occupancy) {
  disagreement_probability <- 1 - sum(proportions(tabulate(value_ids))^2)
  expected_mixed_count <- length(cell_ids) * occupancy / 2 * disagreement_probability
  anyDuplicated(cell_ids) == 0 && stats::dpois(0, expected_mixed_count) < 0.05
}

# The dense rank of each row of `y`, in which the first column varies fastest.
rank_response_values <- function(y) {
  vctrs::vec_rank(y[, rev(seq_len(ncol(y))), drop = FALSE], ties = "dense")
}

# Among many rows, a common divisor of the repeats can only come from copying or weighting. If `y`
# has few values, each may have its own divisor, as under class weights.
remove_common_divisor <- function(counts, y) {
  has_few_values <- vctrs::vec_unique_count(y) <= length(y) / duplicate_row_rule$min_divisor_rows
  strata <- if (has_few_values) y else numeric(length(y))
  counts / stats::ave(counts, strata, FUN = find_common_divisor)
}

# The greatest common divisor; 1 for so few counts that they could share one by chance.
find_common_divisor <- function(counts) {
  compute_gcd <- function(a, b) if (b == 0) a else compute_gcd(b, a %% b)
  if (length(counts) < duplicate_row_rule$min_divisor_rows) {
    1
  } else {
    Reduce(compute_gcd, unique(counts))
  }
}

# The fraction of distinct rows that repeat, minus the fraction whose cell also has an adjacent
# response value. For Poisson counts with a locally constant mean m its expectation is negative,
# because P(count > 1 | count > 0) < 1 - exp(-m). Each response value has the same total weight, so
# that a few point masses do not decide the result.
compute_excess_repeat_fraction <- function(y, value_ids, cell_ids, counts) {
  cells_per_value <- tabulate(value_ids)
  values <- y[match(seq_along(cells_per_value), value_ids), , drop = FALSE]
  differences <- values[-1, , drop = FALSE] - values[-nrow(values), , drop = FALSE]
  is_comparable <- rowSums(differences[, -1, drop = FALSE] != 0) == 0
  # Consecutive values are adjacent on a grid: one that cells share, or one with a constant step.
  is_shared <- cells_per_value[-1] > 1 & cells_per_value[-nrow(values)] > 1
  is_one_step <- round(differences[, 1] / min(differences[is_comparable, 1], Inf)) == 1
  is_adjacent_to_next <- is_comparable & (is_shared | is_one_step)

  keys <- as.double(cell_ids) * nrow(values) + value_ids
  has_next <- c(is_adjacent_to_next, FALSE)[value_ids] & (keys + 1) %in% keys
  has_previous <- c(FALSE, is_adjacent_to_next)[value_ids] & (keys - 1) %in% keys
  excess <- (counts > 1) - (has_next | has_previous)
  stats::weighted.mean(excess, 1 / cells_per_value[value_ids])
}

# Copied rows are one observation each, except at a point mass of a response that `has_many_values`:
# a value in an outlying number of cells, or a row with an outlying count. Its count is divided by
# the mean number of copies.
count_copied_observations <- function(counts, value_ids, has_many_values) {
  if (stats::median(counts) > duplicate_row_rule$max_copy_count) {
    return(list(counts = counts, has_point_mass = FALSE))
  }
  is_large_count <- has_many_values & exceeds_outer_fence(counts)
  is_shared_value <- has_many_values & exceeds_outer_fence(tabulate(value_ids))[value_ids]
  is_point_mass <- is_large_count | is_shared_value
  mean_copy_count <- mean(counts[!is_point_mass])
  list(
    counts = ifelse(is_point_mass, pmax(floor(counts / mean_copy_count), 1), 1),
    has_point_mass = any(is_large_count)
  )
}

# Tukey's outer fence, on the log scale: three interquartile ranges above the upper quartile. The
# range is at least a factor of 2, the smallest ratio that the counts 1 and 2 can resolve.
exceeds_outer_fence <- function(counts) {
  quartiles <- stats::quantile(counts, c(0.25, 0.75), names = FALSE)
  counts > quartiles[2] * max(quartiles[2] / quartiles[1], 2)^3
}
