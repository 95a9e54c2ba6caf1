# Evaluating queries on a predictive vector in C++, one source at a time.

# Calls `callback(source, rows, positions)` for each source that `x` uses. `rows` are indices into
# the source, and `positions` are the corresponding indices into `x`.
map_sources <- function(x, callback) {
  check_predictive(x)
  keys <- vctrs::field(x, "key")
  if (length(keys) > 0 && length(attr(x, "sources")) == 1 && !anyNA(keys)) {
    return(list(callback(get_sources(x)[[keys[1]]], vctrs::field(x, "row"), seq_along(keys))))
  }
  groups <- vctrs::vec_group_loc(keys)
  has_source <- !is.na(groups$key)
  Map(
    function(key, positions) {
      callback(get_sources(x)[[key]], vctrs::field(x, "row")[positions], positions)
    },
    groups$key[has_source],
    groups$loc[has_source],
    USE.NAMES = FALSE
  )
}

# Combines the results of `callback(source, rows, positions, query_values)` into a matrix of `width`
# columns, with a row for each element of `x` and NA for missing elements. The matrix `query_values`
# has the arguments of the query: one row for all elements, or one for each.
collect_source_results <- function(x, width, query_values, callback) {
  check_output_size(length(x), width)
  source_results <- map_sources(x, function(source, rows, positions) {
    uses_all_rows <- nrow(query_values) == 1 || length(positions) == length(x)
    source_query_values <- if (uses_all_rows) {
      query_values
    } else {
      query_values[positions, , drop = FALSE]
    }
    list(positions = positions, values = callback(source, rows, positions, source_query_values))
  })
  if (length(source_results) == 1 && length(source_results[[1]]$positions) == length(x)) {
    return(source_results[[1]]$values)
  }
  results <- matrix(NA_real_, length(x), width)
  for (source_result in source_results) {
    results[source_result$positions, ] <- source_result$values
  }
  results
}

# Evaluates univariate distributions. Column j of the result is `queries[j]`, such as "cdf" or
# "quantile", evaluated at column j of `query_values`.
evaluate_predictive <- function(x, queries, query_values = matrix(0), seed = 0, threads = NULL) {
  if (length(queries) == 0) {
    return(matrix(0, length(x), 0))
  }
  collect_source_results(
    x,
    length(queries),
    query_values,
    function(source, rows, positions, query_values) {
      block <- list(rows = rows, positions = positions, query_values = query_values)
      arguments <- list(queries = queries, seed = seed)
      bind_blocks(map_row_blocks(evaluate_block, source, block, arguments, "Predicting", threads))
    }
  )
}

evaluate_block <- function(source, block, arguments, runtime_options) {
  evaluate_predictive_cpp(
    source,
    block$rows,
    arguments$queries,
    block$query_values,
    arguments$seed,
    block$positions,
    runtime_options
  )
}

# Evaluates `query` on multivariate distributions `count` times, each giving `width` numbers.
# Returns an array of elements by `count` by `width`.
evaluate_joint_predictive <- function(
  x,
  query,
  width,
  query_values = matrix(0),
  count = 1,
  seed = 0
) {
  results <- collect_source_results(
    x,
    count * width,
    query_values,
    function(source, rows, positions, query_values) {
      block <- list(rows = rows, positions = positions, query_values = query_values)
      arguments <- list(query = query, count = count, width = width, seed = seed)
      bind_blocks(map_row_blocks(evaluate_joint_block, source, block, arguments, "Predicting"))
    }
  )
  dim(results) <- c(length(x), count, width)
  results
}

evaluate_joint_block <- function(source, block, arguments, runtime_options) {
  evaluate_joint_predictive_cpp(
    source,
    block$rows,
    arguments$query,
    block$query_values,
    arguments$count,
    arguments$width,
    arguments$seed,
    block$positions,
    runtime_options
  )
}

has_observed_response <- function(x) {
  all(unlist(map_sources(x, function(source, ...) is.matrix(source$view$observed))))
}

# The response that was read from `newdata`, encoded by read_response().
get_observed_response <- function(x) {
  width <- get_response_width(get_response(x))
  collect_source_results(x, width, matrix(0), function(source, rows, ...) {
    observed <- source$view$observed
    if (!is.matrix(observed)) {
      abort_metatrees(
        "{.arg y} is needed, because the response could not be read from {.arg newdata}.",
        x = if (is.character(observed)) "{observed}",
        i = "Pass the observed values as {.arg y}."
      )
    }
    padding <- matrix(0, length(rows), width - ncol(observed))
    cbind(observed[rows, , drop = FALSE], padding)
  })
}

get_tail_probabilities <- function(level) (1 + c(-1, 1) * check_level(level)) / 2
