# The series of forecasts.R. Each set has two daily, two hourly, two monthly and two intermittent
# series, and one panel. They were chosen before any was scored. Where a source has no dates,
# the start is nominal.

max_history_rows <- 1500

# `period` is the peers' seasonal period, and `total_length` the number of steps in a total. Origins
# are `spacing` steps apart, which is not a multiple of the period.
forecast_schedules <- list(
  day = list(period = 7, horizon = 28, total_length = 7, spacing = 45),
  hour = list(period = 24, horizon = 48, total_length = 24, spacing = 103),
  month = list(period = 12, horizon = 12, total_length = 3, spacing = 13)
)

# `values` is a vector, or a matrix with a column for each series of a panel. `start` is its first
# date, and `unit` its step. `...` overrides the schedule.
new_series <- function(values, start, unit, origin_count = 4, ...) {
  values <- as.matrix(values)
  start <- if (unit == "hour") as.POSIXct(start, tz = "UTC") else as.Date(start)
  dates <- seq(start, by = unit, length.out = nrow(values))
  schedule <- modifyList(forecast_schedules[[unit]], list(origin_count = origin_count, ...))
  c(list(values = values, dates = dates), schedule)
}

new_monthly_series <- function(values, ...) {
  new_series(values, sprintf("%d-%02d-01", start(values)[1], start(values)[2]), "month", ...)
}

# The daily sums of `values`, which has an element for each row of `table` from nycflights13.
make_new_york_series <- function(values, table) {
  days <- factor(format(ISOdate(table$year, table$month, table$day), "%j"))
  new_series(c(tapply(values, days, sum)), "2013-01-01", "day")
}

forecast_sets <- list(
  tune = list(
    births = function() {
      new_series(load_dataset("Births", "mosaicData")$births, "1969-01-01", "day")
    },
    page_views = function() new_series(load_dataset("hyndsight", "fpp2"), "2014-04-30", "day"),
    vehicles = function() new_series(load_dataset("vehicles", "expsmooth"), "2003-08-01", "hour"),
    british_demand = function() {
      half_hours <- load_dataset("taylor", "forecast")
      new_series(colMeans(matrix(half_hours, 2)), "2000-06-05", "hour")
    },
    visitors = function() new_monthly_series(load_dataset("visitors", "expsmooth")),
    driver_deaths = function() new_monthly_series(datasets::UKDriverDeaths),
    polio = function() new_monthly_series(load_dataset("polio", "gamlss.data")),
    cancellations = function() {
      flights <- load_dataset("flights", "nycflights13")
      make_new_york_series(flights$carrier == "B6" & is.na(flights$dep_time), flights)
    },
    hospital_panel = function() {
      patients <- load_dataset("hospital", "expsmooth")
      new_monthly_series(
        patients[, round(seq(1, ncol(patients), length.out = 20))],
        origin_count = 2
      )
    }
  ),
  report = list(
    chicago = function() {
      chicago <- load_dataset("Chicago", "modeldata")
      new_series(chicago$ridership, chicago$date[1], "day")
    },
    victorian_demand = function() {
      new_series(load_dataset("elecdaily", "fpp2")[, "Demand"], "2014-01-01", "day")
    },
    utility = function() new_series(load_dataset("utility", "expsmooth"), "2003-01-01", "hour"),
    bike_rentals = function() {
      bikes <- load_dataset("Bikeshare", "ISLR2")
      hours <- 24 * (bikes$day - 1) + as.integer(bikes$hr)
      # An hour without rentals has no row.
      new_series(replace(numeric(max(hours)), hours, bikes$bikers), "2011-01-01", "hour")
    },
    drinks = function() new_series(load_dataset("drinks", "modeldata")[[2]], "1992-01-01", "month"),
    prescriptions = function() new_monthly_series(load_dataset("h02", "fpp2")),
    car_part = function() {
      sales <- load_dataset("carparts", "expsmooth")
      # The complete series whose fraction of zeros is nearest to a half. It has only 51 months.
      column <- which.min(abs(colMeans(sales == 0) - 0.5))
      new_monthly_series(sales[, column], horizon = 6, spacing = 5)
    },
    rainfall = function() {
      weather <- load_dataset("weather", "nycflights13")
      make_new_york_series((weather$origin == "JFK") * weather$precip, weather)
    },
    station_panel = function() {
      chicago <- load_dataset("Chicago", "modeldata")
      stations <- chicago[2:21] # They lag `date` by 14 days.
      new_series(stations, chicago$date[1] - 14, "day", origin_count = 2, horizon = 14)
    }
  )
)

# A list with a split for each origin of the series `name`. A split has the `train` and `test`
# tables of `date`, `y` and, for a panel, `id`; the `period` and the `horizon`; and `total_rows`,
# the test rows of each total. `test$step` counts from the origin.
make_forecast_splits <- function(name) {
  series <- c(forecast_sets$tune, forecast_sets$report)[[name]]()
  history_length <- max_history_rows %/% ncol(series$values)
  last_origin <- nrow(series$values) - series$horizon
  origins <- last_origin - series$spacing * (series$origin_count - seq_len(series$origin_count))
  lapply(origins, function(origin) {
    test <- make_series_table(series, origin + seq_len(series$horizon))
    test$step <- rep_len(seq_len(series$horizon), nrow(test))
    total_ids <- (seq_len(nrow(test)) - 1) %/% series$total_length
    list(
      train = make_series_table(series, tail(seq_len(origin), history_length)),
      test = test,
      period = series$period,
      horizon = series$horizon,
      total_rows = unname(split(seq_len(nrow(test)), total_ids))
    )
  })
}

# The rows are sorted by series, and then by date.
make_series_table <- function(series, indices) {
  values <- series$values[indices, , drop = FALSE]
  table <- data.frame(date = rep(series$dates[indices], ncol(values)), y = as.double(values))
  table$id <- if (ncol(values) > 1) factor(col(values))
  table
}
