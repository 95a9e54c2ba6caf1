# Encoding one column of data: its type, and its values as doubles with NA where missing.

# Reports the first of `values` for which `is_invalid` is TRUE. `problem` completes the sentence
# "Column `label` ...".
abort_invalid_row <- function(label, values, is_invalid, problem, advice) {
  abort_metatrees(
    "Column {.field {label}} {problem}: row {(which(is_invalid)[1] - 1) %% NROW(values) + 1} is \\
    {describe_value(as.vector(values[which(is_invalid)[1]]))}.",
    i = advice
  )
}

get_column_kind <- function(values, label) {
  kind <- if (is.ordered(values)) {
    "ordered"
  } else if (
    is.factor(values) || is.character(values) || (is.logical(values) && !is.matrix(values))
  ) {
    "factor"
  } else if (inherits(values, c("Date", "POSIXt", "difftime"))) {
    c("Date", "POSIXct", "difftime")[
      inherits(values, c("Date", "POSIXt", "difftime"), which = TRUE) > 0
    ][1]
  } else if (is.numeric(values) || is.logical(values)) {
    "numeric"
  }
  if (is.null(kind) || (kind != "numeric" && NCOL(values) > 1)) {
    abort_metatrees(
      "Column {.field {label}} is {describe_value(values)}, which cannot be used.",
      i = "Use numbers, factors, text, logicals, dates or times."
    )
  }
  kind
}

# The type information that read_column() needs to encode later values of the same column.
describe_column <- function(values, label) {
  if (is.numeric(values) && is.null(attributes(values))) {
    return(list(label = label, kind = "numeric", width = 1L))
  }
  kind <- get_column_kind(values, label)
  if (is.character(values)) {
    check_text(values, label)
  }
  if (is.logical(values) && all(is.na(values))) {
    kind <- "numeric"
  }
  list(
    label = label,
    kind = kind,
    width = NCOL(values),
    column_names = colnames(values),
    levels = if (kind %in% c("factor", "ordered")) {
      if (is.ordered(values)) levels(values) else get_observed_levels(values)
    },
    time_zone = attr(values, "tzone")[1],
    units = if (kind == "difftime") units(values)
  )
}

read_numbers <- function(values, label) {
  numbers <- as.double(from_integer64(values))
  if (!is.finite(sum(numbers)) && any(is.infinite(numbers))) {
    abort_invalid_row(
      label,
      values,
      is.infinite(numbers),
      "has an infinite value",
      "Replace it with a number, or with `NA` if it is unknown."
    )
  }
  numbers
}

# The index of each of `values` in `levels`. The attribute "unseen" lists the unmatched labels.
read_levels <- function(values, levels) {
  values <- from_integer64(values)
  unique_values <- unique(values)
  labels <- as_labels(unique_values)
  codes <- match(labels, levels)
  if (is.numeric(values)) {
    codes[is.na(codes)] <- match(
      unique_values[is.na(codes)],
      suppressWarnings(as.numeric(levels)),
      incomparables = NA
    )
  }
  structure(
    as.double(codes[match(values, unique_values)]),
    unseen = labels[is.na(codes) & !is.na(labels)]
  )
}

# Encodes `values` as doubles, according to `column` from describe_column().
read_column <- function(values, column) {
  if (!is.null(column$levels)) {
    get_column_kind(values, column$label)
    return(read_levels(values, column$levels))
  }
  is_plain_numeric <- is.numeric(values) && is.null(attributes(values))
  if (!is_plain_numeric || column$kind != "numeric" || column$width != 1) {
    values <- cast_column(values, column)
  }
  read_numbers(values, column$label)
}

# Casts `values` to the type and units that `column` had in training.
cast_column <- function(values, column) {
  kind <- get_column_kind(values, column$label)
  if (kind == "factor" && all(is.na(as_labels(values)))) {
    return(rep(NA_real_, NROW(values) * column$width))
  }
  if (column$kind == "numeric" && (is.character(values) || is.factor(values))) {
    abort_numeric_text(values, column$label)
  }
  is_same_kind <- kind == column$kind || (is.logical(values) && column$kind == "numeric")
  if (!is_same_kind || NCOL(values) != column$width) {
    abort_metatrees(
      "Column {.field {column$label}} is {describe_value(values)}, \\
      but was {column$kind} with {column$width} column{?s} when the model was fitted.",
      i = "Convert it to the same type."
    )
  }
  if (kind == "difftime") {
    units(values) <- column$units
  }
  values
}
