#' @rdname summary.metatree
#' @export
summary.metaforest <- function(object, level = 0.95, ...) {
  check_no_dots(...)
  model <- get_model(object)
  pred <- held_out(object)
  result <- list(
    heading = format_forest_heading(model),
    scores = average_held_out_scores(model, pred, level),
    means = compare_means(model$response, model),
    scored = length(pred),
    level = level,
    members = get_stacking_weights(model),
    shape = get_density_pool_weights(model)
  )
  if (!is.null(model$conditional)) {
    result$seen_scores <- average_held_out_scores(model, held_out(object, "seen"), level)
    result$random_intercepts <- make_variance_table(model)
    result$intercept_link <- get_intercept_link(model)
  }
  structure(result, class = "summary.metaforest")
}

average_held_out_scores <- function(model, pred, level) {
  weights <- attr(pred, "weights")
  y <- get_observed_response(pred)
  scores <- as.matrix(score_rows(model$response, pred, y, check_level(level), weights))
  # Under censoring only the rows with early events have a CRPS, so their mean would be biased.
  incomplete <- if (anyNA(scores)) c("crps", names(which(colSums(!is.na(scores)) == 0)))
  scores <- scores[, !colnames(scores) %in% c("pit", incomplete), drop = FALSE]
  colSums(weights * scores, na.rm = TRUE) / colSums(weights * !is.na(scores))
}

format_forest_heading <- function(model) {
  c(
    format_fit_heading(model),
    describe_level_shifts(model),
    describe_random_intercepts(model),
    describe_resampling(model)
  )
}

# Each base learner's and the null model's fraction of the stacking weight, averaged over outputs.
get_stacking_weights <- function(model) {
  inputs <- c(get_learner_names(model), "constant")
  weights <- rowMeans(matrix(abs(model$ensemble$stacker$weights), length(inputs)))
  if (isTRUE(model$ensemble$calibrator$has_smooth_density == 1)) {
    weights <- as.double(inputs == "smooth")
  }
  weights <- stats::setNames(weights / sum(weights), inputs)
  # Converted fits have inputs of weight 0 that their own version did not list.
  weights[!inputs %in% c("constant", "format2") | weights > 0]
}

# The pool alternates between residuals and responses, and ends with the base learners' density.
get_density_pool_weights <- function(model) {
  weights <- model$ensemble$calibrator$conditional_density$pool_weights
  if (!is.null(weights)) {
    by_sample_kind <- rowSums(matrix(utils::head(weights, -1), 2))
    c(
      members = weights[length(weights)],
      `held-out errors` = by_sample_kind[1],
      `held-out responses` = by_sample_kind[2]
    )
  }
}

# The printed labels of the base learners with these registered names.
format_learner_names <- function(learner_names) {
  labels <- c(
    process = "Gaussian process",
    network = "neural network",
    smooth = "smooth model",
    trees = "meta-trees"
  )
  ifelse(learner_names %in% names(labels), labels[learner_names], chartr("_", " ", learner_names))
}

print_weights <- function(title, weights) {
  weights <- sort(weights[weights >= 0.005], decreasing = TRUE)
  line <- paste(title, toString(paste0(names(weights), " ", round(100 * weights), "%")))
  cat(strwrap(line, exdent = 2), sep = "\n")
}

# `columns` is a list of character vectors.
print_columns <- function(columns) {
  lines <- do.call(paste, c("", lapply(unname(columns), format), sep = "  "))
  cat(trimws(lines, "right"), sep = "\n")
}

print_variance_table <- function(table, link) {
  if (is.null(table)) {
    return(invisible())
  }
  cat("Variance components", if (link != "identity") paste(" of the", link), ":\n", sep = "")
  print_columns(list(
    c("", trimws(paste(table$outcome, table$factor))),
    c("Variance", format_significant(table$variance)),
    c("SD", format_significant(table$sd))
  ))
}

#' @export
print.summary.metaforest <- function(x, ...) {
  cat(c(x$heading, format_mean_comparison(x$means)), sep = "\n")
  if (x$scored == 0) {
    cat("Too few rows, or too unequal weights, to hold any out, so it is not calibrated.\n")
    return(invisible(x))
  }
  labels <- c(
    log_density = "Log density (higher is better)",
    crps = "CRPS (lower is better)",
    brier = "Brier score (lower is better)",
    correct = "Accuracy",
    concordance = "Concordance (0.5 is chance)",
    covered = paste("Coverage of", format_percent(x$level), "regions"),
    width = "Size of those regions"
  )
  cat("Mean scores on ", format_quantity(x$scored, "held-out row"), ":\n", sep = "")
  columns <- list(labels[names(x$scores)], format_significant(x$scores))
  if (!is.null(x$seen_scores)) {
    columns[[3]] <- format_significant(x$seen_scores[names(x$scores)])
    columns <- Map(c, c("", "New groups", "Seen groups"), columns)
  }
  print_columns(columns)
  cat("The final fit uses all rows, so its scores on new rows tend to be a little better.\n")
  print_variance_table(x$random_intercepts, x$intercept_link)
  print_weights(
    "Stacking weights:",
    stats::setNames(x$members, format_learner_names(names(x$members)))
  )
  if (!is.null(x$shape)) {
    sources <- c("base learners", "held-out residuals", "held-out responses")
    print_weights("Conditional density weights:", stats::setNames(x$shape, sources))
  }
  invisible(x)
}

#' @export
print.metaforest <- function(x, ...) {
  cat(
    format_forest_heading(get_model(x)),
    "Use summary() for held-out scores, and predictive() for new rows.",
    sep = "\n"
  )
  invisible(x)
}
