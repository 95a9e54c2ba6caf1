# Converting the user's data to a data frame, and selecting its columns by name.

# Converts a matrix, a table or a named list of columns to a data frame. The attribute "unnamed"
# flags a matrix without column names, which select_columns() matches by position.
as_input_table <- function(data, arg = "data") {
  if (is.matrix(data) || inherits(data, "table")) {
    has_names <- !is.matrix(data) || !is.null(colnames(data))
    data <- as.data.frame(data, stringsAsFactors = FALSE)
    attr(data, "unnamed") <- !has_names
  } else if (is_column_list(data)) {
    data <- vctrs::new_data_frame(data, n = NROW(data[[1]]))
  }
  check_class(data, "data.frame", "a data frame or a matrix", arg)
}

is_column_list <- function(x) {
  is.list(x) && !is.object(x) && rlang::is_named(x) && length(unique(vapply(x, NROW, 1))) == 1
}

# The named columns as a plain list.
select_columns <- function(data, columns, arg = "newdata") {
  if (isTRUE(attr(data, "unnamed")) && length(data) == length(columns)) {
    names(data) <- columns
  }
  indices <- match(columns, names(data))
  missing_names <- if (anyNA(indices)) unique(columns[is.na(indices)])
  if (length(missing_names) > 0) {
    abort_metatrees(
      "{.arg {arg}} lacks the {cli::qty(missing_names)}column{?s} {.field {missing_names}}.",
      i = paste(
        "Its columns are {.field {names(data)}}.",
        format_missing_column_hint(missing_names, names(data), arg)
      )
    )
  }
  duplicate_names <- columns[columns %in% names(data)[duplicated.default(names(data))]]
  if (length(duplicate_names) > 0) {
    abort_metatrees(
      "{.arg {arg}} has more than one column named {.field {duplicate_names[1]}}.",
      i = "Use unique column names."
    )
  }
  selected <- .subset(data, indices)
  has_class <- vapply(selected, is.object, TRUE)
  selected[has_class] <- lapply(selected[has_class], from_integer64)
  selected
}

format_missing_column_hint <- function(missing_names, available_names, arg) {
  if (any(normalize_labels(missing_names) %in% normalize_labels(available_names))) {
    "Names must match in case and spaces too."
  } else if (
    length(available_names) == 1 &&
      grepl(missing_names[1], available_names, fixed = TRUE, useBytes = TRUE)
  ) {
    "If that is the header line of a file, read the file with the correct {.arg sep}."
  } else if (arg == "newdata") {
    "Columns match by name; fill a column with `NA` if its values are unknown."
  } else {
    "Columns match by name."
  }
}

# Converts a bit64::integer64 to double, whether or not bit64 is loaded. Its storage is a double
# with the bits of a two's-complement integer, read here as four 16-bit words; -2^63 encodes NA.
from_integer64 <- function(values) {
  if (!inherits(values, "integer64")) {
    return(values)
  }
  bytes <- writeBin(as.vector(unclass(values)), raw(), endian = "little")
  words <- matrix(readBin(bytes, "integer", length(bytes) / 2, 2, FALSE, "little"), 4)
  high <- (words[4, ] - 2^16 * (words[4, ] >= 2^15)) * 2^16 + words[3, ]
  low <- words[2, ] * 2^16 + words[1, ]
  numbers <- replace(high * 2^32 + low, high == -2^31 & low == 0, NA)
  `attributes<-`(numbers, attributes(unclass(values)))
}
