# Mean scores and coverage intervals for each group of rows, for `assess(by = )`.

# `scores` has a row for each element of `pred`.
average_scores_by_group <- function(scores, by, pred, level) {
  groups <- locate_groups(align_groups(by, pred))
  elements <- get_held_out_elements(pred)
  # Applies `summarise` to the indices of each group's elements at which `values` is not missing.
  summarise_groups <- function(values, summarise, empty) {
    indices <- lapply(groups$row_indices, function(rows) rows[!is.na(values[rows])])
    vapply(indices, function(rows) if (length(rows) == 0) empty else summarise(rows), 1)
  }
  is_scored <- !is.na(scores$log_density)
  keys <- groups$keys
  counts <- summarise_groups(scores$log_density, function(rows) sum(elements$counts[rows]), 0)
  keys$n <- if (all(counts <= .Machine$integer.max)) as.integer(counts) else counts
  mean_scores <- lapply(scores, function(values) {
    compute_mean <- function(rows) stats::weighted.mean(values[rows], elements$weights[rows])
    summarise_groups(values, compute_mean, NA_real_)
  })
  compute_sample_size <- function(rows) {
    compute_effective_sample_size(elements$weights[rows], elements$counts[rows])
  }
  sample_sizes <- summarise_groups(scores$covered, compute_sample_size, 0)
  # For a censored time, `covered` is a probability and `crps` is NA.
  covered_count <- ifelse(sample_sizes > 0, sample_sizes * mean_scores$covered, 0)
  uncovered_count <- pmax(sample_sizes - covered_count, 0)
  if (anyNA(scores$crps[is_scored])) {
    mean_scores$crps <- NULL
  }
  mean_scores$concordance <- NULL # Concordance compares pairs of rows across groups.
  # The exact 95% binomial interval (Clopper and Pearson, 1934), for the effective sample size.
  coverage_limits <- list(
    covered_lower = stats::qbeta(0.025, covered_count, uncovered_count + 1),
    covered_upper = stats::qbeta(0.975, covered_count + 1, uncovered_count)
  )
  columns <- c(keys, append(mean_scores, coverage_limits, match("covered", names(mean_scores))))
  names(columns) <- rev(make.unique(rev(names(columns))))
  vctrs::new_data_frame(
    columns,
    keys = utils::head(names(columns), length(keys) - 1),
    level = level,
    class = "group_scores"
  )
}

# `by` as a data frame with a row for each element of `pred`. For held-out predictions, `by` may
# instead have a row for each row of the training data.
align_groups <- function(by, pred) {
  rows <- get_held_out_elements(pred)$rows
  views <- list_held_out_views(pred)
  input_row_count <- unique(vapply(views, `[[`, 1, "input_row_count"))
  by_length <- NROW(if (is.list(by) && length(by) > 0) by[[1]] else by)
  if (anyNA(rows) || !identical(input_row_count, as.double(by_length))) {
    return(as_groups(by, length(pred)))
  }
  groups <- as_groups(by, by_length)
  is_ambiguous <- by_length == length(pred) && any(rows != seq_along(rows))
  if (is_ambiguous && !is_training_order(groups, rows, views[[1]]$predictor_hashes)) {
    return(groups)
  }
  vctrs::vec_slice(groups, rows)
}

# Whether `groups` is in the order of the training data rather than that of the elements, which are
# its `rows`. Only a column that divides the rows as a predictor does shows its order.
is_training_order <- function(groups, rows, predictor_hashes) {
  has_predictor <- function(columns) any(vapply(columns, hash_partition, "") %in% predictor_hashes)
  # Every order of a constant or of distinct values gives the same partition.
  value_counts <- vapply(groups, vctrs::vec_unique_count, 1)
  columns <- groups[value_counts > 1 & value_counts < length(rows)]
  if (has_predictor(columns)) {
    return(TRUE)
  }
  if (!has_predictor(vctrs::vec_slice(columns, order(rows)))) {
    cli::cli_inform(
      c(
        "!" = "{.arg by} is matched to the elements of {.arg pred}, which are not in the order of \\
        the training data.",
        i = "For a column of the training data, use {.code column[attr(pred, \"rows\")]}."
      ),
      class = "metatrees_reordered_rows"
    )
  }
  FALSE
}

#' @rdname assess
#' @param object,x A result of `assess()` with `by`.
#' @param ... For `plot()`, passed to `autoplot()`. Otherwise unused.
#' @export
autoplot.group_scores <- function(object, ...) {
  check_no_dots(...)
  level <- attr(object, "level")
  intervals <- data.frame(
    estimate = object$covered,
    lower = object$covered_lower,
    upper = object$covered_upper
  )
  plot_intervals(intervals, as.data.frame(object)[attr(object, "keys")], level) +
    ggplot2::labs(
      x = paste("Fraction of observations inside their", format_percent(level), "region"),
      caption = "Bars: 95% intervals. Dashed: the nominal level"
    )
}

#' @rdname assess
#' @export
plot.group_scores <- function(x, ...) print_autoplot(x, ...)
