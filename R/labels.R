# The labels of categorical columns: conversion, sorting and diagnostics.

# Converts `values` to character. Empty cells become NA, because read.csv() and similar functions
# return a missing value in a text column as an empty string.
as_labels <- function(values) {
  if (is.numeric(values)) {
    values <- as.double(from_integer64(values))
  }
  labels <- as.character(values)
  labels[is.na(values) | labels %in% c("", " ")] <- NA
  labels
}

# Sorts independently of the locale. A radix sort requires strings with a declared encoding.
sort_labels <- function(labels) labels[order(enc2utf8(labels), method = "radix", na.last = NA)]

# Removes differences of case and white space, to detect near matches.
normalize_labels <- function(labels) {
  labels <- iconv(enc2utf8(as.character(labels)), "UTF-8", "UTF-8", sub = "byte")
  tolower(trimws(gsub("[[:space:]\u00a0]+", " ", labels)))
}

# Detects text `values` that represent numbers or dates, which would otherwise be encoded as
# unordered levels, and labels that differ only in case or white space.
check_text <- function(values, label) {
  labels <- as_labels(values)
  if (!all(validEnc(labels))) {
    abort_invalid_row(
      label,
      iconv(labels, "UTF-8", "UTF-8", sub = "?"),
      !validEnc(labels),
      "has text in another encoding",
      "Read the file with the correct {.arg fileEncoding}, such as {.val latin1}."
    )
  }
  unique_labels <- unique(labels[!is.na(labels)])
  if (length(unique_labels) == 0) {
    return()
  }
  sampled_labels <- normalize_labels(utils::head(unique_labels, max_checked_labels))
  matches_most_labels <- function(pattern) {
    mean(grepl(pattern, sampled_labels)) > min_matching_fraction
  }
  if (matches_most_labels(date_pattern)) {
    cli::cli_warn(c(
      "Column {.field {label}} looks like dates, but is text, so each value is a separate label.",
      i = "Convert it with {.fn as.Date} or {.fn as.POSIXct} to use their order."
    ))
  } else if (all(grepl("^[0-9]+$", sampled_labels))) {
    cli::cli_inform(c(
      i = "Column {.field {label}} is text made of digits, and is used as labels. \\
      If it contains quantities, convert it with {.fn as.numeric}."
    ))
  } else if (matches_most_labels(formatted_number_pattern)) {
    abort_numeric_text(values, label, "If they are labels, use {.fn factor}.")
  }
  normalized <- normalize_labels(unique_labels)
  similar_labels <- unique_labels[normalized %in% normalized[duplicated(normalized)][1]]
  if (length(similar_labels) > 0 && length(unique_labels) < length(values) / 2) {
    cli::cli_warn(c(
      "Column {.field {label}} has labels that differ only in case or spaces: \\
      {.val {similar_labels}}.",
      i = "They are separate levels. To merge them, use {.fn trimws} or {.fn tolower}."
    ))
  }
}

# check_text() matches patterns against the first `max_checked_labels` unique labels, and reports a
# pattern that more than `min_matching_fraction` of them match. Both were chosen empirically.
max_checked_labels <- 2000
min_matching_fraction <- 0.6

date_pattern <- paste0(
  "^([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}", # 2024-03-01
  "|[0-9]{1,2}[-/. ]([0-9]{1,2}|[a-z]{3,9})[-/. ][0-9]{2,4}", # 1/3/24, 1 mar 2024
  "|[a-z]{3,9} [0-9]{1,2}, [0-9]{4})([ t].*)?$" # march 1, 2024; any may end in a time
)

# A number with an optional sign, currency symbol, percent sign, and digit or decimal separators.
formatted_number_pattern <- paste0(
  "^[-+\u2212($\u20ac\u00a3 ]*[.,]?[0-9][0-9.,' \u00a0\u202f]*",
  "(e[-+]?[0-9]+)?[%)$\u20ac\u00a3 ]*$"
)

abort_numeric_text <- function(values, label, advice = NULL) {
  labels <- as_labels(values)
  is_unparsable <- !is.na(labels) & is.na(suppressWarnings(as.numeric(labels)))
  abort_invalid_row(
    label,
    labels,
    if (any(is_unparsable)) is_unparsable else !is.na(labels),
    "contains numbers as text",
    paste(
      "Convert it with {.fn as.numeric}; for decimal commas or missing-value codes, \\
      read the file with {.arg dec} or {.arg na.strings}.",
      advice
    )
  )
}

get_observed_levels <- function(values) {
  if (is.logical(values)) {
    return(c("FALSE", "TRUE"))
  }
  labels <- unique(as_labels(unique(values)))
  if (is.factor(values)) {
    intersect(levels(values), labels[!is.na(labels)])
  } else {
    sort_labels(labels)
  }
}

# Raises one warning for all `columns`. `unseen` has a vector of labels for each column.
# `is_mixture` says whether they are predicted as a mixture over the known levels.
warn_unseen_levels <- function(unseen, columns, is_mixture = FALSE) {
  max_reported_columns <- 10
  if (all(lengths(unseen) == 0)) {
    return()
  }
  indices <- utils::head(which(lengths(unseen) > 0), max_reported_columns)
  lines <- vapply(indices, function(j) format_unseen_levels(unseen[[j]], columns[[j]]), "")
  treatment <- if (is_mixture) "a mixture over the known levels" else "missing values"
  rlang::warn(
    c(
      paste0("Levels not seen in training are treated as ", treatment, "."),
      rlang::set_names(lines, "x")
    ),
    class = "metatrees_unseen_level"
  )
}

# Lists the first `unseen` labels of `column`, each with any level that it nearly matches.
format_unseen_levels <- function(unseen, column) {
  max_reported_labels <- 5
  labels <- utils::head(unseen, max_reported_labels)
  near_matches <- column$levels[match(normalize_labels(labels), normalize_labels(column$levels))]
  suggestions <- paste0(" (did you mean ", encodeString(near_matches, quote = '"'), "?)")
  entries <- paste0(encodeString(labels, quote = '"'), ifelse(is.na(near_matches), "", suggestions))
  omitted_count <- length(unseen) - length(labels)
  suffix <- if (omitted_count > 0) paste(" and", format_count(omitted_count), "more")
  paste0(column$label, ": ", toString(entries), suffix)
}
