make_dates <- function(count, by = "day", start = "2021-01-04") {
  seq(as.Date(start), by = by, length.out = count)
}

make_times <- function(count, by = "hour", start = "2021-03-01", time_zone = "America/New_York") {
  seq(as.POSIXct(start, tz = time_zone), by = by, length.out = count)
}

# An untrained model with a recipe and a feature matrix, for the predictors `date` and `...`.
make_calendar_model <- function(date, ...) {
  predictors <- vctrs::data_frame(date = date, ...)
  y <- seq_along(date)
  parsed_call <- parse_fit_call(NULL, NULL, predictors, y, rlang::quo(NULL), NULL)
  recipe <- fit_feature_encoding(parsed_call, rep(TRUE, length(y)), "metaforest", leaf = NULL)
  list(recipe = recipe, x = encode_features(recipe, parsed_call$values, length(y), TRUE))
}

get_calendar_fields <- function(date) {
  features <- make_calendar_model(date)$recipe$columns[[1]]$calendar$features
  unique(vapply(features, `[[`, "", "field", USE.NAMES = FALSE))
}

encode_dates <- function(model, date) {
  x <- encode_rows(model, vctrs::data_frame(date = date))$x
  structure(x, dimnames = list(NULL, model$recipe$features$name))
}

is_weekend <- function(date) format(date, "%u") %in% c("6", "7")

simulate_demand <- function(date) {
  x <- runif(length(date))
  data.frame(date, x, y = 10 * is_weekend(date) + 2 * x + rnorm(length(date), sd = 0.3))
}

demand <- withr::with_seed(1, simulate_demand(make_dates(210)))
demand_fit <- metaforest(y ~ date + x, demand, trees = 10, seed = 1)
monday <- as.Date("2021-04-05")

test_that("a cycle needs two repetitions and a finer resolution", {
  expect_equal(get_calendar_fields(make_dates(13)), character())
  expect_equal(get_calendar_fields(make_dates(14)), "weekday")
  expect_equal(get_calendar_fields(make_dates(660)), "weekday")
  expect_equal(get_calendar_fields(make_dates(730)), c("weekday", "day_of_year"))
  expect_equal(get_calendar_fields(make_dates(150, "week")), "day_of_year")
  expect_equal(get_calendar_fields(make_dates(23, "month")), character())
  expect_equal(get_calendar_fields(make_dates(24, "month")), "month")
  expect_equal(get_calendar_fields(make_dates(60, "month", "2021-01-01") - 1), "month")
  expect_equal(get_calendar_fields(make_dates(8, "quarter")), "month")
  expect_equal(get_calendar_fields(make_dates(40, "year") + c(0, 40)), character())
  expect_equal(get_calendar_fields(make_times(47)), character())
  expect_equal(get_calendar_fields(make_times(48)), "hour")
  expect_equal(get_calendar_fields(make_times(24 * 15)), c("hour", "weekday"))
  expect_equal(get_calendar_fields(make_times(200, "30 min")), "time_of_day")
  expect_equal(get_calendar_fields(make_dates(1)), character())
  expect_equal(get_calendar_fields(.Date(rep(NA_real_, 3))), character())
})

test_that("outlying times and daylight saving time add no cycle", {
  expect_equal(get_calendar_fields(c(as.Date("1900-01-01"), make_dates(365))), "weekday")
  expect_equal(get_calendar_fields(c(make_dates(60, "month"), make_dates(2))), "month")
  expect_equal(get_calendar_fields(make_times(100, 86400)), "weekday")
})

test_that("calendar features follow all others, which do not change", {
  date <- replace(make_dates(100), 1:10, NA)
  model <- make_calendar_model(date, x = 1:100)
  expect_equal(model$recipe$features$name, c("date", "x", "is.na(date)", "weekday of date"))
  expect_equal(model$x[, 1:3], make_calendar_model(as.double(date), x = 1:100)$x[, 1:3])
  expect_equal(model$x[-(1:10), 4], as.double(format(date[-(1:10)], "%u")))
  expect_false(anyNA(model$x))
  expect_equal(encode_rows(model, data.frame(date = NA, x = 1))$x[1, ], model$x[1, ])
})

test_that("a column may have the name of a calendar feature", {
  model <- make_calendar_model(make_dates(21), `weekday of date` = 21:1)
  expect_equal(model$x[, 2], 21:1)
  expect_equal(model$x[, 3], rep(1:7, 3))
})

test_that("hours are those on the clock in the training time zone", {
  times <- make_times(24 * 21) # Daylight saving time begins on 14 March.
  model <- make_calendar_model(times)
  expected <- encode_dates(model, times)
  expect_equal(expected[, "hour of date"], as.double(format(times, "%H")) + 1)
  expect_equal(expected[, "weekday of date"], as.double(format(times, "%u")))
  expect_equal(encode_dates(model, .POSIXct(as.double(times), "Asia/Tokyo")), expected)
  expect_equal(encode_dates(model, as.POSIXlt(times)), expected)
  expect_equal(make_calendar_model(as.POSIXlt(times))$x, model$x)
  expect_error(encode_dates(model, monday), "was POSIXct")

  local_times <- .POSIXct(as.double(times))
  local_model <- withr::with_timezone("America/New_York", make_calendar_model(local_times))
  expect_equal(withr::with_timezone("Asia/Tokyo", encode_dates(local_model, local_times)), expected)
})

test_that("integer and fractional dates have the calendar of their day", {
  dates <- make_dates(800)
  model <- make_calendar_model(dates)
  expected <- encode_dates(model, dates)[, -1]
  expect_equal(
    withr::with_timezone("Pacific/Honolulu", encode_dates(model, dates + 0.9))[, -1],
    expected
  )
  skip_if_not_installed("data.table")
  expect_equal(make_calendar_model(data.table::as.IDate(dates))$x, model$x)
})

test_that("the time of year ignores leap days and stays within its training range", {
  dates <- make_dates(1100)
  christmas <- encode_dates(make_calendar_model(dates), as.Date(c("2023-12-25", "2024-12-25")))
  expect_equal(christmas[1, -(1:2)], christmas[2, -(1:2)])

  model <- make_calendar_model(dates[format(dates, "%m") %in% c("06", "07")])
  expect_equal(
    apply(encode_dates(model, dates)[, -1], 2, range),
    apply(model$x[, -1], 2, range),
    ignore_attr = TRUE
  )
})

test_that("a forest forecasts a weekly pattern from the date alone", {
  future <- data.frame(date = max(demand$date) + 1:14, x = 0.5)
  expected <- 10 * is_weekend(future$date) + 1
  expect_lt(max(abs(predict(demand_fit, future) - expected)), 0.5)
  fit <- metaforest(y ~ date, demand, trees = 10, time = date, seed = 1)
  expect_lt(max(abs(predict(fit, future) - expected)), 1)
})

test_that("a missing date is a mixture over whole dates", {
  pred <- predictive(demand_fit, data.frame(date = NA, x = 0.5))
  expect_lt(abs(1 - cdf(pred, 6) - 2 / 7), 0.15)
})

test_that("an unseen weekday is a mixture over the others, and is in no default grid", {
  fit <- metaforest(y ~ date + x, demand[!is_weekend(demand$date), ], trees = 10, seed = 1)
  saturday <- data.frame(date = monday + 5, x = 0.5)
  expect_warning(
    predicted <- predict(fit, saturday),
    'date: "Sat"',
    class = "metatrees_unseen_level"
  )
  expect_lt(abs(predicted - 1), 0.5)
  expect_false(any(is_weekend(row_curves(fit, "date", demand[1, ])$value)))
})

test_that("importance and contributions report the calendar under its column", {
  importance <- feature_importance(demand_fit, demand, seed = 1)
  expect_equal(importance$feature, c("date", "x"))
  expect_gt(importance$permutation[1], 10 * importance$permutation[2])

  values <- contributions(demand_fit, demand[1:7, ])
  expect_equal(colnames(values), c("date", "x"))
  expect_lt(max(abs(values[, "date"] - 10 * (is_weekend(demand$date[1:7]) - 2 / 7))), 0.5)
})

test_that("setting a date sets its calendar features", {
  week <- monday + 0:6
  curves <- row_curves(demand_fit, "date", demand[1, ], grid = week)
  expect_equal(
    curves$estimate,
    predict(demand_fit, data.frame(date = week, x = demand$x[1])),
    ignore_attr = TRUE
  )

  curve <- partial_dependence(demand_fit, "date", grid = week, rows = 20, seed = 1)
  expect_lt(max(abs(curve$estimate - 10 * is_weekend(week) - 1)), 0.5)

  effects <- average_effect(demand_fit, "date", monday, monday + c(1, 5), by = demand$x > 0.5)
  expected <- c(0, 10, 0, 10)
  expect_true(all(effects$lower < expected & expected < effects$upper))
  expect_lt(max(effects$upper - effects$lower), 2)
})

test_that("the slope in a date is between dates of the same weekday", {
  rows <- demand[101:107, ]
  slopes <- local_slopes(demand_fit, rows)
  expect_equal(colnames(slopes), c("date", "x"))
  # A quarter of the standard deviation of 210 days is nearest to two weeks.
  predict_shifted <- function(days) predict(demand_fit, transform(rows, date = date + days))
  expect_equal(
    slopes[, "date"],
    (predict_shifted(14) - predict_shifted(-14)) / 28,
    ignore_attr = TRUE
  )
})

test_that("the slope in a date includes its time of year", {
  data <- data.frame(date = make_dates(160, "week"))
  data$y <- withr::with_seed(1, sinpi(as.double(data$date) / 182.625) + rnorm(160, sd = 0.1))
  fit <- metaforest(y ~ date, data, trees = 10, seed = 1)
  rows <- data[60:100, ]
  expect_gt(cor(local_slopes(fit, rows)[, 1], cospi(as.double(rows$date) / 182.625)), 0.95)
})

test_that("a meta-tree splits on the weekday by name, and keeps it through an update", {
  control <- mcmc_control(100, 50, chains = 1)
  fit <- metatree(y ~ date + x, demand[1:140, ], control = control, seed = 1)
  expect_true("weekday of date in {Sat, Sun}" %in% map_tree(fit)$nodes$rule)
  expect_equal(colnames(local_slopes(fit, demand[1:2, ])), c("date", "x"))

  updated <- update_posterior(fit, demand[141:196, ])
  future <- demand[197:210, ]
  expected <- 10 * is_weekend(future$date) + 2 * future$x
  expect_lt(max(abs(predict(updated, future) - expected)), 0.5)
  skip_if_not_installed("partykit")
  expect_equal(predict(partykit::as.party(fit), future) > 6, expected > 6, ignore_attr = TRUE)
})

test_that("a meta-tree with a supplied leaf or structures reads a date as a number", {
  numeric_demand <- transform(demand, date = as.double(date))
  expect_same_predictions <- function(...) {
    predict_from <- function(data) predict(metatree(y ~ date, data, ..., seed = 1), data)
    expect_identical(predict_from(demand), predict_from(numeric_demand))
  }
  expect_same_predictions(
    leaf = normal_gamma(0, 1, 2, 1),
    control = mcmc_control(20, 20, chains = 1)
  )
  structures <- tree_split("date", as.double(monday))
  expect_same_predictions(structures = structures)
  expect_equal(
    get_model(metatree(y ~ date, demand, structures = structures))$recipe$features$name,
    "date"
  )
})
