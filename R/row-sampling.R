# Subsets and random samples of rows.

# The elements `indices` of `rows`, which is from encode_rows().
slice_rows <- function(rows, indices) {
  list(x = rows$x[indices, , drop = FALSE], exposure = rows$exposure[indices])
}

# Random indices from 1 to `row_count`: up to `sample_size` distinct ones, or with `weights`,
# exactly `sample_size` drawn with replacement in proportion to them.
sample_indices <- function(row_count, sample_size, seed, weights = NULL) {
  if (is.null(weights)) {
    return(utils::head(draw_permutation_cpp(row_count, seed), sample_size))
  }
  boundaries <- cumsum(weights)[-row_count] / sum(weights)
  1L + findInterval(draw_uniform_cpp(sample_size, seed), boundaries)
}

# A stratified sample of the indices of `values`: the `extreme_count` lowest and highest, and up to
# `sample_size` random others. `multipliers` are the inverses of their inclusion probabilities.
sample_with_extremes <- function(values, sample_size, extreme_count) {
  count <- length(values)
  if (count <= sample_size + 2 * extreme_count) {
    return(list(indices = seq_len(count), multipliers = rep(1, count)))
  }
  extremes <- order(values)[c(seq_len(extreme_count), count + 1 - seq_len(extreme_count))]
  others <- seq_len(count)[-extremes]
  list(
    indices = c(extremes, others[sample_indices(length(others), sample_size, 0)]),
    multipliers = rep(c(1, length(others) / sample_size), c(length(extremes), sample_size))
  )
}
