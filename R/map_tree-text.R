# Formats the splits of the MAP tree in the user's units and labels.

double_digits <- 15 # The significant digits that a double always preserves.
round_trip_digits <- 17 # Those that identify any double.
min_threshold_digits <- 3

# The conditions for the left and the right child. `values` are the encoded feature at the node's
# rows, and `is_left` says which of those go left.
format_split_rules <- function(model, split, values, is_left) {
  features <- model$recipe$features
  name <- features$name[split$feature]
  indicator_source <- features$indicator_source[split$feature]
  if (!is.na(indicator_source)) {
    return(paste(features$name[indicator_source], c("is known", "is missing")))
  }
  levels <- get_feature_levels(model, split$feature)
  if (!is.null(levels)) {
    is_present <- seq_along(levels) %in% values
    sides <- list(split$is_left, !split$is_left)
    return(vapply(sides, format_level_rule, "", name, levels, is_present))
  }

  column <- get_feature_encoding(model, split$feature)
  threshold <- format_threshold(split$threshold, values[is_left], values[!is_left], column)
  rules <- paste(name, c("<", ">="), threshold)
  # A matrix variable has one feature for each of its columns.
  column_index <- split$feature - match(features$variable[split$feature], features$variable) + 1
  fill_value <- column$fill_value[column_index]
  if (split$feature %in% features$indicator_source && fill_value %in% values) {
    missing_side <- if (fill_value < split$threshold) 1 else 2
    rules[missing_side] <- paste(rules[missing_side], "or missing")
  }
  rules
}

# Lists the selected levels that are present at the node, or all selected levels if none is.
format_level_rule <- function(is_selected, name, levels, is_present) {
  levels <- levels[if (any(is_selected & is_present)) is_selected & is_present else is_selected]
  if (length(levels) == 1) {
    paste(name, "=", levels)
  } else {
    paste0(name, " in {", toString(levels), "}")
  }
}

# Uses the fewest digits that still separate `left_values` from `right_values`.
format_threshold <- function(threshold, left_values, right_values, column) {
  if (column$kind == "Date") {
    return(format(structure(ceiling(threshold), class = "Date")))
  }
  if (column$kind == "POSIXct") {
    return(format(.POSIXct(ceiling(threshold), column$time_zone %||% "")))
  }
  candidate_digits <- min_threshold_digits:round_trip_digits
  rounded <- signif(threshold, candidate_digits)
  is_separating <- rounded > max(left_values, -Inf) & rounded <= min(right_values, Inf)
  digits <- min(candidate_digits[is_separating], round_trip_digits)
  paste(c(format_fixed(threshold, digits), column$units), collapse = " ")
}

# Formats an interval of thresholds, with each limit accurate to a tenth of its width. Dates, times
# and an interval of zero width are formatted as thresholds.
format_threshold_range <- function(model, feature, limits) {
  column <- get_feature_encoding(model, feature)
  if (limits[1] < limits[2] && !column$kind %in% c("Date", "POSIXct")) {
    digits <- vapply(limits, count_required_digits, 1, tolerance = diff(limits) / 10)
    text <- format_fixed(limits, max(digits, min_threshold_digits))
    return(paste(c(text[1], "to", text[2], column$units), collapse = " "))
  }
  values <- model$x[, feature]
  format_limit <- function(limit) {
    format_threshold(limit, values[values < limit], values[values >= limit], column)
  }
  paste(unique(vapply(limits, format_limit, "")), collapse = " to ")
}

# The fewest significant digits that round `value` by at most `tolerance`.
count_required_digits <- function(value, tolerance) {
  errors <- abs(signif(value, seq_len(double_digits)) - value)
  min(which(errors <= tolerance), double_digits)
}

# Formats in fixed notation (200,000, not 2e+05) unless that is over 6 characters longer. Numbers
# below 10,000 have no separator, so that years look like years.
format_fixed <- function(x, digits) {
  format_value <- function(value, digits) {
    separator <- if (abs(value) >= 1e4) "," else ""
    format(
      signif(value, digits),
      digits = digits,
      big.mark = separator,
      scientific = 6,
      trim = TRUE
    )
  }
  as.character(Map(format_value, x, digits))
}
