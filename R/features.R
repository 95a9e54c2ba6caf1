# Encoding a recipe's variables as the feature matrix of a tree model.
#
# Every variable gives one feature, or one per column if it is a matrix. A missing value in training
# is imputed with the feature's median, or gets a separate level. A numeric feature with at least
# `min_missing_count` missing values also gets a missing indicator, and new rows are encoded in the
# same way. Any other missing value in a new row stays NA, and C++ averages the prediction over
# donor values from similar training rows. An unseen level is encoded as NaN, for which the donors
# are only the rows in which the variable is observed.

# Chosen empirically.
min_missing_count <- 10

# Adds the levels and the imputation value to `column`, from the rows for which `is_usable` is TRUE.
fit_column_encoding <- function(column, values, is_usable) {
  codes <- read_column(values, column)
  if (!all(is_usable)) {
    codes <- codes[is_usable]
  }
  if (!is.null(column$levels)) {
    column$unseen_code <- NaN
  }
  if (column$kind == "factor") {
    fit_factor_encoding(column, codes)
  } else {
    fit_numeric_encoding(column, codes, sum(is_usable))
  }
}

fit_numeric_encoding <- function(column, codes, row_count) {
  features <- if (column$width == 1) {
    list(codes)
  } else {
    split(codes, rep(seq_len(column$width), each = row_count))
  }
  needs_indicator <- function(values) {
    anyNA(values) && sum(is.na(values)) >= min_missing_count && !all(is.na(values))
  }
  column$fill_value <- vapply(features, compute_approximate_median, 1, USE.NAMES = FALSE)
  column$has_missing_indicator <- vapply(features, needs_indicator, TRUE, USE.NAMES = FALSE)
  column
}

# A factor resembles an identifier if more than this number of its levels, and more than half of
# them, have only one row. Chosen empirically.
max_singleton_levels <- 20

fit_factor_encoding <- function(column, codes) {
  counts <- tabulate(codes, length(column$levels))
  # The single-row levels of an identifier could only overfit, so they are pooled in one level.
  is_identifier <- sum(counts == 1) > max(max_singleton_levels, sum(counts > 0) / 2)
  is_retained <- counts >= if (is_identifier) 2 else 1
  column$pooled_levels <- if (is_identifier) column$levels[counts == 1]
  column$levels <- sort_labels(column$levels[is_retained])
  check_limit(length(column$levels), "levels", paste("Column", column$label))
  missing_count <- length(codes) - sum(counts)
  # The codes are those of the retained levels, of the pooled level, and of missing values.
  code_count <- length(column$levels) + is_identifier + (missing_count > 0)
  column$level_count <- max(2L, code_count)
  if (is_identifier) {
    # The pooled level is already a mixture over levels that are as rare as an unseen one.
    column$unseen_code <- length(column$levels) + 1
  }
  column$missing_code <- if (missing_count > 0) code_count
  column$fill_value <- if (code_count > length(column$levels)) as.double(code_count) else 1
  column$has_missing_level <- missing_count >= min_missing_count ||
    (is_identifier && missing_count == 0)
  column$has_missing_indicator <- FALSE
  column
}

# The lower median of at most `max_sample_size` evenly spaced `values`; 0 if all are missing.
compute_approximate_median <- function(values) {
  max_sample_size <- 5000 # Chosen empirically.
  if (anyNA(values)) {
    values <- values[!is.na(values)]
  }
  if (length(values) > max_sample_size) {
    values <- values[seq.int(1, length(values), length.out = max_sample_size)]
  }
  median_index <- (length(values) + 1) %/% 2
  if (median_index == 0) 0 else sort.int(values, partial = median_index)[median_index]
}

# Returns the recipe with the encoding of each column and a table of `features`. The missing
# indicators follow the variables, and `indicator_source` is the index of the feature that each
# refers to. `missing_code` is the value of a feature that marks a missing training value, or 0 if
# none does. Calendar features come last, if the model's `kind` and `leaf` have them.
fit_feature_encoding <- function(parsed_call, is_usable, kind, leaf) {
  recipe <- parsed_call$recipe
  columns <- Map(fit_column_encoding, recipe$columns, parsed_call$values, list(is_usable))
  recipe$columns <- columns
  widths <- vapply(columns, `[[`, 1, "width")
  variable_indices <- rep(seq_along(columns), widths)
  feature_names <- unlist(lapply(columns, function(column) {
    if (column$width == 1) {
      column$label
    } else {
      paste0(column$label, column$column_names %||% seq_len(column$width))
    }
  }))
  indicator_sources <- which(as.logical(unlist(lapply(columns, `[[`, "has_missing_indicator"))))
  recipe$features <- list(
    name = c(
      character(),
      feature_names,
      paste0("is.na(", feature_names[indicator_sources], ")", recycle0 = TRUE)
    ),
    variable = c(variable_indices, variable_indices[indicator_sources]),
    level_counts = c(
      vapply(columns, function(column) column$level_count %||% 0L, 1L)[variable_indices],
      rep(2L, length(indicator_sources))
    ),
    indicator_source = c(rep(NA_integer_, length(variable_indices)), indicator_sources),
    missing_code = c(
      vapply(columns, function(column) column$missing_code %||% 0L, 1L)[variable_indices],
      rep(2L, length(indicator_sources))
    ),
    regressor = c(parsed_call$regressor[variable_indices], logical(length(indicator_sources)))
  )
  # A meta-tree with a supplied prior or structures has only the features that were given.
  is_specified <- !is.null(leaf$conjugate_prior) || isTRUE(parsed_call$has_supplied_structures)
  if (kind == "metatree" && is_specified) {
    return(recipe)
  }
  # A meta-tree's splits are for reading, which those on a harmonic are not.
  add_calendar_features(recipe, parsed_call$values, is_usable, has_harmonics = kind == "metaforest")
}

# The feature matrix of the `row_count` usable rows. The attribute "unseen" has the labels of each
# variable that match no level. If `training` is TRUE, every missing value is imputed.
encode_features <- function(recipe, values, row_count, training, is_usable = TRUE) {
  features <- recipe$features
  check_memory(8 * as.double(row_count) * length(features$name), "Use fewer rows at a time.")
  if (all(is_usable) && is_numeric_table(recipe, values)) {
    x <- as.double(unlist(values, use.names = FALSE))
    if (is.finite(sum(x))) {
      dim(x) <- c(row_count, length(values))
      return(x)
    }
  }
  x <- matrix(0, row_count, length(features$name))
  unseen <- vector("list", length(values))
  offset <- 0
  for (j in seq_along(values)) {
    column <- recipe$columns[[j]]
    codes <- encode_plain_column(values[[j]], column)
    if (!is.null(codes)) {
      offset <- offset + 1
      x[, offset] <- if (all(is_usable)) codes else codes[is_usable]
      next
    }
    codes <- read_column(values[[j]], column)
    if (!is.null(column$levels)) {
      unseen[j] <- list(setdiff(attr(codes, "unseen"), column$pooled_levels))
    }
    unseen_rows <- find_unseen_rows(values[[j]], codes, column, training, is_usable)
    if (!all(is_usable)) {
      codes <- codes[is_usable]
    }
    x[, offset + seq_len(column$width)] <- codes
    if (anyNA(codes) || any(column$has_missing_indicator)) {
      for (k in seq_len(column$width)) {
        feature_index <- offset + k
        is_missing <- replace(is.na(x[, feature_index]), unseen_rows, FALSE)
        if (column$has_missing_indicator[k]) {
          x[, match(feature_index, features$indicator_source)] <- 1 + is_missing
        }
        if (training || column$has_missing_indicator[k] || isTRUE(column$has_missing_level)) {
          x[is_missing, feature_index] <- column$fill_value[k]
        }
      }
    }
    if (length(unseen_rows) > 0) {
      x[unseen_rows, offset + 1] <- column$unseen_code
    }
    if (!is.null(column$calendar)) {
      calendar_x <- encode_calendar(x[, offset + 1], column, training)
      x[, find_calendar_features(features, column)] <- calendar_x
      unseen[j] <- list(attr(calendar_x, "unseen"))
    }
    offset <- offset + column$width
  }
  attr(x, "unseen") <- unseen
  x
}

# Whether each of `values` is a vector of numbers without attributes, and is one feature.
is_numeric_table <- function(recipe, values) {
  length(values) == length(recipe$features$name) &&
    all(vapply(values, is.numeric, TRUE)) &&
    is.null(unlist(lapply(values, attributes))) &&
    all(vapply(recipe$columns, `[[`, "", "kind") == "numeric")
}

# The feature of `values` that are finite numbers or known labels, and need no conversion,
# imputation or derived feature. NULL for any others.
encode_plain_column <- function(values, column) {
  if (column$width != 1 || column$has_missing_indicator || !is.null(column$calendar)) {
    return(NULL)
  }
  codes <- if (column$kind == "numeric" && is.numeric(values) && is.null(attributes(values))) {
    values
  } else if (column$kind == "factor" && is.factor(values) && is.null(dim(values))) {
    match(attr(values, "levels"), column$levels)[values]
  }
  if (is.finite(sum(as.double(codes)))) codes
}

# The indices, among the usable rows, of the `values` that are encoded as `column$unseen_code`.
# Unseen levels count as missing if the column has no such code, as in saved formats 1 and 2, or if
# the code is NaN and the rows are for `training`, which must be complete.
find_unseen_rows <- function(values, codes, column, training, is_usable) {
  has_code <- !is.null(column$unseen_code) && !(training && is.nan(column$unseen_code))
  if (!has_code || length(attr(codes, "unseen")) == 0) {
    return(integer())
  }
  is_unseen <- is.na(codes)
  is_unseen[is_unseen] <- !is.na(as_labels(from_integer64(values[is_unseen])))
  which(is_unseen[is_usable])
}

# The feature matrix `x` and the `exposure` of `newdata`, or of the training rows if it is NULL.
encode_rows <- function(model, newdata, training = FALSE, is_usable = TRUE, arg = "newdata") {
  if (is.null(newdata)) {
    return(list(
      x = model$x,
      exposure = if (length(model$recipe$offsets) > 0) model$rows$inputs[, 1]
    ))
  }
  predictors <- apply_recipe(model$recipe, newdata, arg)
  x <- encode_features(
    model$recipe,
    predictors$values,
    if (all(is_usable)) nrow(newdata) else sum(is_usable),
    training,
    is_usable
  )
  is_mixture <- !training && !is.null(model$recipe$features$missing_code)
  warn_unseen_levels(attr(x, "unseen"), model$recipe$columns, is_mixture)
  attr(x, "unseen") <- NULL
  list(
    x = x,
    exposure = if (all(is_usable)) predictors$exposure else predictors$exposure[is_usable]
  )
}
