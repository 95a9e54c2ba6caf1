# Calendar features: the time of day, weekday and time of year of a Date or date-time column.
#
# They are further features of the column's own variable, so whatever permutes, groups or sets that
# variable includes them. They are a function of its encoded feature, and are missing where it is.

calendar_rule <- list(
  # With fewer cycles, a phase could not be told from the trend.
  min_cycle_count = 2,
  # The resolution is this quantile of the intervals between times, so it is robust to outliers.
  interval_quantile = 0.1
)

seconds_per_day <- 86400

# The period of each cyclic field of compute_calendar_fields(), in the field's units.
calendar_periods <- c(time_of_day = 24, day_of_year = 366)

# The labels of each categorical field, whose values are indices into them. None uses the locale.
calendar_labels <- list(
  hour = sprintf("%02d", 0:23),
  weekday = c("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
  month = month.abb
)

# Fitting ------------------------------------------------------------------------------------------

# Adds a `calendar` to each of `recipe$columns` that has a cycle, and appends its features to
# `recipe$features`. `values` are the variables, and `is_usable` marks their training rows.
add_calendar_features <- function(recipe, values, is_usable, has_harmonics) {
  kinds <- vapply(recipe$columns, `[[`, "", "kind")
  for (variable in which(kinds %in% c("Date", "POSIXct"))) {
    column <- recipe$columns[[variable]]
    codes <- read_column(values[[variable]], column)[is_usable]
    calendar <- fit_calendar(codes, column, has_harmonics)
    if (length(calendar$features) == 0) {
      next
    }
    feature_names <- paste(names(calendar$features), "of", column$label)
    all_names <- make.unique(c(recipe$features$name, feature_names))
    names(calendar$features) <- utils::tail(all_names, length(feature_names))
    recipe$columns[[variable]]$calendar <- calendar
    recipe$features <- append_calendar_features(recipe$features, calendar$features, variable)
  }
  recipe
}

append_calendar_features <- function(features, calendar_features, variable) {
  rows <- data.frame(
    name = names(calendar_features),
    variable = variable,
    level_counts = unname(lengths(lapply(calendar_features, `[[`, "levels"))),
    indicator_source = NA_integer_,
    missing_code = 0L,
    regressor = FALSE
  )
  Map(c, features, rows[names(features)])
}

# Returns the `time_zone` and the `features` of the cycles that the training `codes` identify. Each
# feature has the `kind` and any `levels` of a column description, and the `field` that it encodes.
fit_calendar <- function(codes, column, has_harmonics) {
  time_zone <- resolve_time_zone(column)
  fields <- compute_calendar_fields(unique(codes), column$kind, time_zone)
  fields <- fields[!is.na(fields$day), ]
  features <- c(
    make_daily_features(fields, has_harmonics),
    make_weekly_features(fields),
    make_annual_features(fields, has_harmonics)
  )
  list(time_zone = time_zone, features = features)
}

# A date-time without a time zone is in that of the R session, which a later session may not share.
resolve_time_zone <- function(column) {
  if (column$kind == "Date") {
    return("UTC")
  }
  if (isTRUE(nzchar(column$time_zone, keepNA = TRUE))) {
    return(column$time_zone)
  }
  # Sys.timezone() warns if one of its sources fails, even though the next may succeed.
  time_zone <- suppressWarnings(Sys.timezone())
  if (is.na(time_zone)) "UTC" else time_zone
}

make_daily_features <- function(fields, has_harmonics) {
  times <- 24 * fields$day + fields$time_of_day
  if (!is_cycle_identified(times, 24, fields$hour, fields$day)) {
    return(NULL)
  }
  is_hourly <- vctrs::vec_unique_count(fields$time_of_day) == vctrs::vec_unique_count(fields$hour)
  if (is_hourly) {
    make_factor_feature(fields, "hour")
  } else {
    make_phase_features(fields, "time_of_day", has_harmonics)
  }
}

make_weekly_features <- function(fields) {
  if (is_cycle_identified(fields$day, 7, fields$weekday, fields$day - fields$weekday)) {
    make_factor_feature(fields, "weekday")
  }
}

make_annual_features <- function(fields, has_harmonics) {
  if (!is_cycle_identified(fields$day, 366, fields$month, fields$year)) {
    return(NULL)
  }
  is_monthly <- compute_resolution(fields$day) >= 28 # The length of the shortest month.
  if (is_monthly) {
    make_factor_feature(fields, "month")
  } else {
    make_phase_features(fields, "day_of_year", has_harmonics)
  }
}

# Whether `times` are sampled at least twice in a `period` (the Nyquist rate), and their `phases`
# vary and recur in enough `cycles` on average. Unlike the range, that ignores an outlying time.
is_cycle_identified <- function(times, period, phases, cycles) {
  phase_count <- vctrs::vec_unique_count(phases)
  cell_count <- vctrs::vec_unique_count(cbind(phases, cycles))
  phase_count > 1 &&
    cell_count >= calendar_rule$min_cycle_count * phase_count &&
    compute_resolution(times) <= period / 2
}

compute_resolution <- function(times) {
  intervals <- diff(sort(unique(times)))
  stats::quantile(intervals, calendar_rule$interval_quantile, names = FALSE, type = 1)
}

# A list of one factor, whose levels are the observed `values` of `field`.
make_factor_feature <- function(fields, field) {
  values <- sort(unique(fields[[field]]))
  levels <- calendar_labels[[field]][values]
  feature <- list(kind = "factor", field = field, values = values, levels = levels)
  rlang::set_names(list(feature), field)
}

# For a cycle that is too finely sampled for a factor: `field` as a number, for splits, and its
# first harmonics, which are continuous at the end of the cycle. Higher ones were no more accurate.
# A harmonic is sin(pi * (frequency * field + phase)).
make_phase_features <- function(fields, field, has_harmonics) {
  number <- list(kind = "numeric", field = field)
  harmonic <- c(number, frequency = 2 / calendar_periods[[field]])
  features <- list(number, c(harmonic, phase = 0), c(harmonic, phase = 0.5))
  names(features) <- paste0(c("", "sine of ", "cosine of "), chartr("_", " ", field))
  lapply(if (has_harmonics) features else features[1], function(feature) {
    c(feature, list(range = range(evaluate_numeric_feature(feature, fields))))
  })
}

# Encoding -----------------------------------------------------------------------------------------

# A data frame of the local calendar at `codes`, the encoded values of a column of this `kind`.
# `day` counts days, and `time_of_day` is in hours on the clock, so it follows daylight saving time.
compute_calendar_fields <- function(codes, kind, time_zone) {
  seconds <- if (kind == "Date") floor(codes) * seconds_per_day else codes
  local <- as.POSIXlt(.POSIXct(seconds, time_zone))
  # Every year is numbered as a leap year, so that a fixed holiday has the same `day_of_year`.
  month_offsets <- cumsum(c(0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30))
  vctrs::data_frame(
    year = local$year,
    month = local$mon + 1L,
    day = as.double(as.Date(local)),
    day_of_year = month_offsets[local$mon + 1] + local$mday,
    weekday = (local$wday + 6L) %% 7L + 1L,
    hour = local$hour + 1L,
    time_of_day = local$hour + local$min / 60
  )
}

evaluate_numeric_feature <- function(feature, fields) {
  values <- fields[[feature$field]]
  if (is.null(feature$frequency)) values else sinpi(feature$frequency * values + feature$phase)
}

# A number is clipped to its training range, so that no learner extrapolates it as a trend. A level
# that was not seen in training is NA, and so is imputed from similar training rows.
evaluate_calendar_feature <- function(feature, fields) {
  if (feature$kind == "factor") {
    as.double(match(fields[[feature$field]], feature$values))
  } else {
    clamp(evaluate_numeric_feature(feature, fields), feature$range)
  }
}

# The matrix of the calendar features of `column` at its encoded values `codes`. The attribute
# "unseen" has the labels that match no level. If `training` is TRUE, a feature that would be
# missing takes its value at the column's `fill_value`.
encode_calendar <- function(codes, column, training) {
  calendar <- column$calendar
  unique_codes <- unique(c(column$fill_value, codes))
  fields <- compute_calendar_fields(unique_codes, column$kind, calendar$time_zone)
  features <- lapply(calendar$features, function(feature) {
    values <- evaluate_calendar_feature(feature, fields)
    if (training) replace(values, is.na(values), values[1]) else values
  })
  x <- do.call(cbind, features)[match(codes, unique_codes), , drop = FALSE]
  unseen <- lapply(calendar$features, function(feature) {
    calendar_labels[[feature$field]][sort(setdiff(fields[[feature$field]], feature$values))]
  })
  structure(x, unseen = unlist(unseen, use.names = FALSE))
}

# Overwrites the calendar features in the feature matrix `x`, after its dates have changed.
recompute_calendar_features <- function(recipe, x) {
  for (variable in which(has_calendar(recipe$columns))) {
    column <- recipe$columns[[variable]]
    codes <- x[, match(variable, recipe$features$variable)]
    x[, find_calendar_features(recipe$features, column)] <- encode_calendar(codes, column, FALSE)
  }
  x
}

has_calendar <- function(columns) lengths(lapply(columns, `[[`, "calendar")) > 0

# The indices, among the recipe's `features`, of the calendar features of `column`.
find_calendar_features <- function(features, column) {
  match(names(column$calendar$features), features$name)
}

# Rounds `steps`, in the units of `column`, to whole weeks or else whole days, if it has that cycle
# and they are at least that long.
round_to_calendar_cycle <- function(steps, column) {
  fields <- vapply(column$calendar$features, `[[`, "", "field")
  days <- c(weekday = 7, hour = 1, time_of_day = 1)
  periods <- days[names(days) %in% fields] * if (column$kind == "Date") 1 else seconds_per_day
  period <- max(periods[periods <= max(abs(steps))], 0)
  if (period > 0) round(steps / period) * period else steps
}
