#' Sequential posteriors, one for each row
#'
#' The posteriors of a conjugate model under sequential (online) updating, one row at a time. A path
#' stores its data.
#'
#' @inheritParams update_posterior
#' @param prior A conjugate model.
#' @returns A path. `path[[t]]` is the posterior after `t` rows, `path[[0]]` is the prior, and
#'   `length(path)` is the number of rows; `path[t]` is a list of posteriors.
#'
#'   `as.data.frame()` gives a row for each step and parameter: `t`, `term`, the posterior mean as
#'   `estimate` (not finite while it does not exist), and the equal-tailed `lower` and `upper`
#'   limits.
#' @family conjugate models
#' @examples
#' path <- posterior_path(normal_gamma(0, 0.01, 1, 1), faithful$eruptions)
#' path[[10]]
#' tail(as.data.frame(path, level = 0.9))
#' @export
posterior_path <- function(prior, data, formula = NULL, weights = NULL) {
  compute_checkpoints <- function(spec, rows, prior_statistics) {
    row_count <- nrow(rows$y)
    steps <- c(seq_len(row_count %/% checkpoint_interval) * checkpoint_interval, row_count)
    compute_running_statistics_cpp(spec, rows, prior_statistics, 0L, steps)
  }
  weights <- rlang::enquo(weights)
  batch <- compute_batch_statistics(prior, data, formula, weights, compute_checkpoints)
  path <- list(prior = batch$model, rows = batch$rows, checkpoints = batch$statistics)
  structure(
    add_checksum(path),
    class = "posterior_path",
    id = compute_update_id(get_history(batch$model), batch)
  )
}

# A posterior is much larger than a row, so a path stores its rows, and sufficient statistics only
# at this interval. Saved paths depend on the value.
checkpoint_interval <- 128L

# The sufficient statistics after each of the increasing `steps`, as columns.
compute_path_statistics <- function(path, steps) {
  path <- verify_checksum(migrate_path(unclass(path)))
  checkpoint_index <- steps[1] %/% checkpoint_interval
  compute_running_statistics_cpp(
    get_prior_spec(check_conjugate_model(path$prior)),
    path$rows,
    path$checkpoints[, checkpoint_index + 1],
    checkpoint_index * checkpoint_interval,
    steps
  )[, -1, drop = FALSE]
}

#' @export
length.posterior_path <- function(x) nrow(.subset2(x, "rows")$y)

#' @export
`[[.posterior_path` <- function(x, i, ...) {
  row_count <- check_count(i, 0, length(x), "t")
  prior <- .subset2(x, "prior")
  if (row_count == 0) {
    return(prior)
  }
  rows <- .subset2(x, "rows")
  total_weight <- if (is.null(rows$weights)) row_count else sum(rows$weights[seq_len(row_count)])
  statistics <- compute_path_statistics(x, row_count)[, 1]
  posterior <- set_statistics(prior, statistics, get_state(prior)$n + total_weight)
  entry <- list(
    ids = compute_id(list(attr(x, "id"), row_count)),
    statistics = merge_statistics_cpp(
      get_prior_spec(prior),
      list(statistics, get_state(prior)$statistics),
      c(1, -1)
    ),
    n = total_weight,
    rows = select_history_rows(prior, rows, seq_len(nrow(rows$y)), row_count)
  )
  set_history(posterior, c(get_history(prior), list(entry)))
}

#' @export
`[.posterior_path` <- function(x, i, ...) lapply(i, function(step) x[[step]])

#' @export
as.list.posterior_path <- function(x, ...) x[seq_len(length(x))]

#' @export
print.posterior_path <- function(x, ...) {
  cat("A path of ", format_quantity(length(x), "update"), ", ending at:\n", sep = "")
  print(x[[length(x)]], ...)
  invisible(x)
}

#' @rdname posterior_path
#' @param x A path.
#' @param row.names,optional,... Unused.
#' @param level The probability between `lower` and `upper`.
#' @param t The steps to report; by default all, from 0.
#' @export
as.data.frame.posterior_path <- function(
  x,
  row.names = NULL,
  optional = FALSE,
  ...,
  level = 0.95,
  t = 0:length(x)
) {
  check_no_dots(...)
  tail_probabilities <- get_tail_probabilities(level)
  if (!is.numeric(t) || length(t) == 0 || !all(t %in% 0:length(x))) {
    abort_metatrees("{.arg t} must contain integers from 0 to {length(x)}.")
  }
  prior <- check_conjugate_model(.subset2(x, "prior"))
  t <- sort(unique(as.integer(t)))
  terms <- stats::na.omit(get_term_names(prior))
  check_output_size(
    length(t),
    5 * length(terms) + nrow(.subset2(x, "checkpoints")),
    advice = "Choose fewer steps with `t`."
  )
  statistics <- compute_path_statistics(x, t)
  summaries <- do.call(
    rbind,
    lapply(terms, function(term) {
      evaluate_predictive(
        make_term_distribution(prior, term, statistics),
        c("mean", "quantile", "quantile"),
        rbind(c(0, tail_probabilities))
      )
    })
  )
  table <- data.frame(
    t = rep(t, length(terms)),
    term = rep(terms, each = length(t)),
    estimate = summaries[, 1],
    lower = summaries[, 2],
    upper = summaries[, 3]
  )
  vctrs::vec_slice(table, order(table$t))
}
