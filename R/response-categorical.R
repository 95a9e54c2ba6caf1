# Classes, encoded as 1, 2, ... in the order of `levels`. `storage` is the R type of the user's
# values: "logical", "numeric", "factor" or "ordered". Ordinal responses are at the end of the file.

# The most classes that map_tree() prints for a leaf.
max_printed_classes <- 3

#' @export
get_class_hierarchy.response_categorical <- function(response) {
  c(if (is_ordinal_response(response)) "ordinal", "categorical")
}

# Encoding -----------------------------------------------------------------------------------------

#' @export
record_encoding.response_categorical <- function(response, values, levels) {
  label <- response$label
  if (NCOL(values) > 1) {
    abort_metatrees(
      "The response {.field {label}} must be one column of classes.",
      i = 'For counts of successes and failures, use {.code leaf = "binomial"}.'
    )
  }
  response$levels <- if (is.character(levels)) levels else infer_levels(values, label, levels)
  response$storage <- if (is.logical(values) && identical(response$levels, c("FALSE", "TRUE"))) {
    "logical"
  } else if (is.numeric(values)) {
    "numeric"
  } else if (is.ordered(values)) {
    "ordered"
  } else {
    "factor"
  }
  response
}

# The class labels in `values`. `class_count` is the number that the model requires, or NULL.
infer_levels <- function(values, label, class_count) {
  if (is.character(values)) {
    check_text(values, label)
  }
  if (is.numeric(values) && identical(class_count, 2L)) {
    return(c("0", "1"))
  }
  levels <- if (is.numeric(values)) {
    infer_numeric_levels(values, label, class_count)
  } else if (is.factor(values)) {
    setdiff(levels(values), c("", NA))
  } else {
    get_observed_levels(values)
  }
  check_limit(length(levels), "classes", "The response")
  if (!is.null(class_count) && length(levels) > class_count) {
    abort_invalid_row(
      label,
      values,
      !as_labels(values) %in% c(NA, levels[seq_len(class_count)]),
      paste("must have", class_count, "classes, but has", length(levels)),
      "Use a categorical family with a value of {.arg alpha} for each class."
    )
  }
  if (length(levels) < (class_count %||% 2)) {
    abort_metatrees(
      "The response {.field {label}} has {length(levels)} class{?es}, \\
      but needs {class_count %||% 'at least 2'}.",
      i = "Convert it to a factor whose levels list every class."
    )
  }
  levels
}

# Integers from 1 to `class_count` are class indices; other integers are labels.
infer_numeric_levels <- function(values, label, class_count) {
  is_fractional <- !is.na(values) & values != round(values)
  if (any(is_fractional)) {
    abort_invalid_row(
      label,
      values,
      is_fractional,
      "must contain classes",
      "Use a factor, or a numeric family."
    )
  }
  are_indices <- !is.null(class_count) && all(values %in% c(seq_len(class_count), NA))
  as_labels(if (are_indices) seq_len(class_count) else sort(unique(values)))
}

has_numeric_levels <- function(response) !anyNA(suppressWarnings(as.numeric(response$levels)))

# The class index of each value. With two classes, TRUE and 1 denote the second, except that numbers
# are matched as labels if the labels are numeric.
read_classes <- function(values, response) {
  if (NCOL(values) != 1) {
    abort_metatrees("The response {.field {response$label}} must be one column of classes.")
  }
  is_indicator <- length(response$levels) == 2 &&
    (is.logical(values) || (is.numeric(values) && !has_numeric_levels(response)))
  codes <- if (is_indicator) {
    as.double(match(as.double(values), 0:1))
  } else {
    read_levels(values, response$levels)
  }
  is_unknown <- is.na(codes) & !is.na(as_labels(values))
  if (any(is_unknown)) {
    abort_invalid_row(
      response$label,
      values,
      is_unknown,
      "has a class that the model does not know",
      "The classes are fixed by the first fit. Fit it to a factor whose levels list every class."
    )
  }
  as.vector(codes)
}

# Converts class indices to the type that the user supplied.
decode_classes <- function(codes, response) {
  switch(
    response$storage,
    logical = codes == 2,
    numeric = as.numeric(response$levels)[codes],
    factor(response$levels[codes], response$levels, ordered = response$storage == "ordered")
  )
}

#' @export
encode_response.response_categorical <- function(response, values) {
  cbind(read_classes(values, response))
}

#' @export
decode_response.response_categorical <- function(response, values) decode_classes(values, response)

# In a cdf, a quantile or a moment, two classes have the values 0 and 1.
#' @export
encode_query_values.response_categorical <- function(response, values, method, arg) {
  if (method != "density") {
    check_binary_response(response, method)
  }
  if (method == "density" || is.factor(values) || is.character(values)) {
    return(read_classes(c(values), list(levels = response$levels, label = arg)))
  }
  1 + encode_query_values.response_univariate(response, values, method, arg)
}

#' @export
decode_query_results.response_categorical <- function(response, values, method) {
  check_binary_response(response, method)
  if (method == "variance") values else pmax(values - 1, 0)
}

check_binary_response <- function(response, method) {
  if (length(response$levels) != 2) {
    abort_metatrees(
      "More than two classes have no {.fn {method}}.",
      i = "Use {.fn probabilities} or {.fn hd_region}.",
      i = if (method %in% c("cdf", "quantile")) "If they are ordered, fit an ordered factor."
    )
  }
}

#' @export
get_category.response_categorical <- function(response, index) index %||% 2L

#' @export
get_outcome_values.response_categorical <- function(response, y, index) y[, 1] == index

#' @export
make_placeholder_values.response_categorical <- function(response, row_count) {
  decode_classes(rep(1, row_count), response)
}

# Fitting the leaves -------------------------------------------------------------------------------

# A Dirichlet prior whose mean is the pooled class frequencies, with add-one smoothing.
#' @export
make_pooled_family_spec.response_categorical <- function(response, model, weights, strength) {
  # A zero-weight row for each class keeps the unobserved classes in the sums.
  classes <- seq_along(response$levels)
  counts <- c(rowsum(c(weights, 0 * classes), c(model$rows$y[, 1], classes)))
  list(family_name = "categorical", alpha = unname(strength * proportions(counts + 1)))
}

#' @export
get_max_misspecification.response_categorical <- function(response) {
  max_probability_misspecification
}

#' @export
compute_noise_variance.response_categorical <- function(
  response,
  model,
  rows,
  y,
  index,
  mean_moments
) {
  compute_bernoulli_variance(mean_moments)
}

# Predicting and scoring ---------------------------------------------------------------------------

#' @export
check_prediction_type.response_categorical <- function(response, type, interval) {
  if (interval == "prediction") {
    abort_metatrees(
      "Classes have no prediction interval.",
      i = "Use {.code hd_region(predictive(fit, newdata))} for sets of classes."
    )
  }
}

#' @export
predict_point.response_categorical <- function(response, pred, type) {
  class_probabilities <- probabilities(pred)
  if (type == "prob") {
    return(class_probabilities)
  }
  decode_classes(max.col(class_probabilities, "first"), response)
}

#' @export
make_augment_columns.response_categorical <- function(response, pred, tail_probabilities) {
  class_probabilities <- probabilities(pred)
  columns <- as.data.frame(class_probabilities)
  names(columns) <- paste0(".prob_", colnames(class_probabilities))
  c(list(.fitted = decode_classes(max.col(class_probabilities, "first"), response)), columns)
}

# Expands intervals of class indices to one row per class, the most probable first.
#' @export
as_region.response_categorical <- function(response, pred, intervals) {
  class_counts <- ifelse(is.na(intervals$lower), 1, intervals$upper - intervals$lower + 1)
  rows <- rep(intervals$row, class_counts)
  codes <- rep(intervals$lower, class_counts) + sequence(class_counts) - 1
  masses <- probabilities(pred)[cbind(rows, codes)]
  sorted <- order(rows, -masses)
  classes <- decode_classes(codes[sorted], response)
  new_region(list(row = rows[sorted], class = classes, mass = masses[sorted]), response)
}

#' @export
score_rows.response_categorical <- function(response, pred, y, level, weights = NULL) {
  region <- hd_region(pred, level)
  class_probabilities <- probabilities(pred)
  observed_probabilities <- class_probabilities[cbind(seq_along(pred), y[, 1])]
  class_indicators <- replace(rep(1, nrow(region)), is.na(region$mass), NA)
  data.frame(
    log_density = log(observed_probabilities),
    brier = rowSums(class_probabilities^2) - 2 * observed_probabilities + 1,
    correct = max.col(class_probabilities, "first") == y[, 1],
    covered = covers(region, response$levels[y[, 1]]),
    width = as.vector(rowsum(class_indicators, region$row))
  )
}

# A vector for the second of two classes; otherwise a matrix with a column for each class.
#' @export
compute_residuals.response_categorical <- function(response, pred, y, type) {
  fitted <- probabilities(pred)
  indicators <- (col(fitted) == y[, 1]) + 0
  if (ncol(fitted) == 2) {
    fitted <- fitted[, 2]
    indicators <- indicators[, 2]
  }
  compute_glm_residuals(indicators, fitted, type, stats::binomial())
}

#' @export
list_calibration_plots.response_categorical <- function(response) c("reliability", "coverage")

# Printing -----------------------------------------------------------------------------------------

# Each posterior has a pseudo-count for each class.
#' @export
describe_leaf_posteriors.response_categorical <- function(
  response,
  model,
  posteriors,
  pred,
  regressors
) {
  describe_posterior <- function(counts) {
    top_classes <- utils::head(order(-counts), max_printed_classes)
    percentages <- round(100 * counts[top_classes] / sum(counts))
    toString(paste0(response$levels[top_classes], " ", percentages, "%"))
  }
  list(text = vapply(posteriors, describe_posterior, ""))
}

#' @export
format_distributions.response_categorical <- function(response, pred, digits) {
  class_probabilities <- probabilities(pred)
  modes <- max.col(class_probabilities, "first")
  percentages <- 100 * class_probabilities[cbind(seq_along(pred), modes)]
  paste0(response$levels[modes], " (", format_significant(percentages, digits), "%)")
}

#' @export
format_legend.response_categorical <- function(response) "most probable class"

#' @export
format_mean_label.response_categorical <- function(response, category) {
  if (length(response$levels) > 2 && is.null(category)) {
    abort_metatrees(
      "More than two classes have no mean.",
      i = 'Use {.code predict(type = "prob")} or {.fn probabilities}.'
    )
  }
  paste0("P(", response$label, " = ", response$levels[get_category(response, category)], ")")
}

# Ordinal responses --------------------------------------------------------------------------------

is_ordinal_response <- function(response) {
  identical(response$storage, "ordered") && length(response$levels) > 2
}

# Only a meta-tree has ordinal leaves. A forest's trees treat the classes as unordered.
#' @export
make_pooled_family_spec.response_ordinal <- function(response, model, weights, strength) {
  spec <- NextMethod()
  if (model$kind == "metatree") {
    spec$family_name <- "ordinal"
  }
  spec
}

# In a cdf, a number is a class index unless the labels are numeric.
#' @export
encode_query_values.response_ordinal <- function(response, values, method, arg) {
  if (method == "cdf" && is.numeric(values) && !has_numeric_levels(response)) {
    return(as.double(values))
  }
  read_classes(c(values), list(levels = response$levels, label = arg))
}

#' @export
decode_query_results.response_ordinal <- function(response, values, method) {
  if (method != "quantile") {
    return(NextMethod())
  }
  classes <- decode_classes(pmax(c(values), 1), response)
  dim(classes) <- dim(values)
  classes
}

# The ensemble -------------------------------------------------------------------------------------

#' @export
describe_likelihood.response_categorical <- function(response, model) {
  prior <- get_user_root_prior(model)
  settings <- list(
    class_count = length(response$levels),
    has_user_prior = !is.null(prior),
    root_concentrations = as.double(prior$alpha)
  )
  list(name = "categorical", settings = settings)
}

# A prior given as `leaf` is for unordered classes.
#' @export
describe_likelihood.response_ordinal <- function(response, model) {
  likelihood <- NextMethod()
  if (!likelihood$settings$has_user_prior) {
    likelihood$name <- "ordinal"
  }
  likelihood
}
