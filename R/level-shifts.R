# Intervention analysis (Box and Tiao, 1975) for a forest with `time`. No forecast could have
# foreseen an abrupt, lasting change of level, so its errors say nothing of the learners or of the
# noise. One or two such shifts become offsets, which move the earlier rows to the latest level for
# the base learners. More are part of the series' ordinary variation, and stay in its errors.

# All of these settings are chosen empirically.
level_shift_rule <- list(
  max_count = 2,
  min_window = 5, # Distinct times on each side of a shift.
  windows_per_series = 12, # The longest window is about one rolling-origin fold.
  # The difference of the two windows' means, in their standard deviations. A line gives 3.5.
  min_effect_size = 6
)

no_level_shifts <- list(feature = -1L, times = numeric(), offsets = numeric())

# Returns the fields of LevelShifts in C++; NULL for a response that cannot have shifts.
find_level_shifts <- function(response, model) UseMethod("find_level_shifts")

#' @export
find_level_shifts.metatrees_response <- function(response, model) NULL

#' @export
find_level_shifts.response_continuous <- function(response, model) {
  time <- model$rows$time
  feature <- find_time_feature(model$x, time)
  if (is.na(feature)) {
    return(no_level_shifts)
  }
  y <- apply_link(model$log_link, clip_lone_outliers(model$rows)[, 1])
  weights <- as.vector(model$rows$weights %||% rep(1, length(y)))
  series <- as.vector(rowsum(weights * y, time) / rowsum(weights, time))
  times <- sort(unique(time))
  shifts <- data.frame(time = numeric(), size = numeric())
  while (nrow(shifts) <= level_shift_rule$max_count) {
    shift <- find_largest_level_shift(series)
    if (is.null(shift)) {
      break
    }
    series <- series + shift$size * (seq_along(series) < shift$index)
    shifts[nrow(shifts) + 1, ] <- c(times[shift$index], shift$size)
  }
  is_explained <- vapply(
    shifts$time,
    function(start) {
      is_separated_by_feature(model$x[, -feature, drop = FALSE], time >= start)
    },
    NA
  )
  if (nrow(shifts) > level_shift_rule$max_count || all(is_explained)) {
    return(no_level_shifts)
  }
  shifts <- shifts[!is_explained, ]
  shifts <- shifts[order(shifts$time), ]
  list(
    feature = feature - 1L,
    times = model$x[match(shifts$time, time), feature],
    offsets = -rev(cumsum(rev(shifts$size)))
  )
}

# The first column of `x` that increases with `time`; NA if there is none.
find_time_feature <- function(x, time) {
  if (is.null(time)) {
    return(NA)
  }
  ranks <- vctrs::vec_rank(time, ties = "dense")
  Position(function(j) identical(vctrs::vec_rank(x[, j], ties = "dense"), ranks), seq_len(ncol(x)))
}

# Whether a threshold on one column of `x`, such as an indicator of a new policy, gives `is_after`.
is_separated_by_feature <- function(x, is_after) {
  any(apply(x, 2, function(values) {
    min(values[is_after]) > max(values[!is_after]) || max(values[is_after]) < min(values[!is_after])
  }))
}

# The `index` of the first value after the shift, and its `size`; NULL if there is none.
find_largest_level_shift <- function(series) {
  rule <- level_shift_rule
  count <- length(series)
  if (count < 2 * rule$min_window) {
    return(NULL)
  }
  window <- max(2 * rule$min_window, count %/% rule$windows_per_series)
  series <- series - mean(series)
  sums <- c(0, cumsum(series))
  squares <- c(0, cumsum(series^2))
  indices <- seq(rule$min_window + 1, count - rule$min_window + 1)
  first <- pmax(indices - window, 1)
  end <- pmin(indices + window, count + 1)
  before <- (sums[indices] - sums[first]) / (indices - first)
  after <- (sums[end] - sums[indices]) / (end - indices)
  scatter <- squares[end] -
    squares[first] -
    (indices - first) * before^2 -
    (end - indices) * after^2
  # The floor exceeds the rounding error of the cumulative sums.
  variances <- pmax(scatter, 1e-12 * squares[count + 1]) / (end - first - 2)
  effect_sizes <- abs(after - before) / sqrt(variances)
  best <- which.max(effect_sizes)
  if (isTRUE(effect_sizes[best] > rule$min_effect_size)) {
    list(index = indices[best], size = after[best] - before[best])
  }
}

# The offset of each row of `x`; NULL without shifts.
compute_level_offsets <- function(level_shifts, x) {
  if (length(level_shifts$times) > 0) {
    c(level_shifts$offsets, 0)[1 + findInterval(x[, level_shifts$feature + 1], level_shifts$times)]
  }
}

describe_level_shifts <- function(model) {
  count <- length(model$level_shifts$times)
  if (count > 0) {
    paste0("Level shifts: ", count, "; forecasts continue from the latest level")
  }
}
