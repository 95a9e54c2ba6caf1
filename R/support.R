# Infers the support of a continuous response. Its discrete values are found here, and its bounds
# by infer_bounds().
#
# A support is a list of:
# * `lower` and `upper`: its bounds, which may be infinite;
# * `lower_limit` and `upper_limit`: the range in which every value has a finite log score, even if
#   the rest of the support excludes it. Fits of formats 1 and 2 have an empty range;
# * `point_masses`: values with positive probability in an otherwise continuous distribution;
# * `support_points`: all the values of a discrete distribution, or none;
# * `spacing`: that of the `support_points` if they are part of a lattice, or else 0;
# * `unseen_value_probability`: the probability of a value outside `support_points`.

unbounded_support <- list(
  lower = -Inf,
  upper = Inf,
  lower_limit = -Inf,
  upper_limit = Inf,
  point_masses = numeric(),
  support_points = numeric(),
  spacing = 0,
  unseen_value_probability = 0
)

# The thresholds of the detection rules below. All are chosen empirically.
lattice_rule <- list(
  max_interval_count = 200, # Spacings in the observed range, and in the padding on each side.
  min_padding = 10, # Points added on each side of the observed range.
  min_count = 20, # Observations.
  max_singleton_fraction = c(integer = 0.1, other = 0.03),
  tolerance = 1e-3 # Distance from a lattice point, in spacings.
)
discrete_set_rule <- list(
  max_value_count = 30,
  max_singleton_fraction = 0.02, # Of the observations.
  max_singleton_value_fraction = 0.5, # Of the distinct values.
  min_mean_count = 8 # Observations per distinct value.
)
point_mass_rule <- list(
  min_count = 4,
  min_fraction = c(end = 0.005, interior = 0.025),
  neighbour_radius = 8, # Distinct values on each side that give the baseline count.
  trimmed_neighbour_count = 2, # The largest of their counts are excluded.
  min_count_ratio = 4, # Relative to the baseline count.
  max_p_value = 0.005
)

# The support that the user's `bounds`, or NULL, state.
make_stated_support <- function(bounds) {
  support <- unbounded_support
  support[c("lower", "upper", "lower_limit", "upper_limit")] <- bounds %||% c(-Inf, Inf)
  support
}

# `histogram` is from tabulate_values(), and `pilot` from run_pilot(). `bounds` is NULL or the
# user's.
infer_support <- function(histogram, pilot, bounds = NULL) {
  support <- make_stated_support(bounds)
  values <- histogram$values
  if (length(values) < 2) {
    return(support)
  }
  support$spacing <- detect_lattice_spacing(histogram)
  if (support$spacing > 0 || is_small_discrete_set(histogram)) {
    support$support_points <- values
  } else {
    support$point_masses <- values[detect_point_masses(histogram)]
  }
  if (is.null(bounds) && length(pilot$rows) >= pilot_rule$min_rows) {
    support <- infer_bounds(support, histogram, pilot)
  }
  if (support$spacing > 0) {
    support$support_points <- make_lattice_points(
      values,
      support$spacing,
      support$lower,
      support$upper
    )
  } else if (length(support$support_points) > 0) {
    support$unseen_value_probability <- histogram$singleton_fraction
  }
  support
}

check_support <- function(support, y) {
  if (is.null(support)) {
    return()
  }
  if (!is.numeric(support) || length(support) != 2 || !isTRUE(support[1] < support[2])) {
    abort_metatrees(
      "{.arg support} must be a lower bound and a larger upper bound, \\
      not {describe_value(support)}.",
      i = "Use {.code c(0, Inf)} for non-negative values, or {.code c(-Inf, Inf)} for no bounds."
    )
  }
  outside <- y[y < support[1] | y > support[2]]
  if (length(outside) > 0) {
    abort_metatrees(
      "The response has {length(outside)} value{?s} outside {.arg support}, such as {outside[1]}.",
      i = "Correct the values, or widen {.arg support}."
    )
  }
}

# Discrete values ----------------------------------------------------------------------------------

# The distinct `values` of `y`, with their `counts` of independent
# observations, of which each element of `y` has `observation_counts`. `singleton_fraction` is the
# leave-one-out estimate of the probability of a new value (Good, 1953).
tabulate_values <- function(y, observation_counts = rep(1, length(y))) {
  values <- sort(unique(y))
  value_indices <- match(y, values)
  counts <- as.vector(rowsum(observation_counts, value_indices))
  list(
    values = values,
    counts = counts,
    singleton_fraction = sum(counts == 1) / sum(counts)
  )
}

# The spacing of a coarse, regular lattice that contains every value; 0 if there is none.
detect_lattice_spacing <- function(histogram) {
  values <- histogram$values
  spacing <- min(diff(values))
  is_integer <- all(values == round(values))
  if (is_integer && any((values - values[1]) %% spacing != 0)) {
    spacing <- 1
  }
  interval_count <- round(diff(range(values)) / spacing)
  max_singletons <- lattice_rule$max_singleton_fraction[[if (is_integer) "integer" else "other"]]
  if (
    interval_count > lattice_rule$max_interval_count ||
      sum(histogram$counts) < lattice_rule$min_count ||
      histogram$singleton_fraction > max_singletons
  ) {
    return(0)
  }
  spacing <- diff(range(values)) / interval_count
  coordinates <- (values - values[1]) / spacing
  if (all(abs(coordinates - round(coordinates)) < lattice_rule$tolerance)) spacing else 0
}

# The lattice through `values`, padded on each side by twice their range and cut at the bounds.
make_lattice_points <- function(values, spacing, lower, upper) {
  coordinates <- round((values - values[1]) / spacing)
  last <- max(coordinates)
  padding <- min(lattice_rule$max_interval_count, max(lattice_rule$min_padding, 2 * last))
  points <- values[1] + spacing * (-padding:(last + padding))
  # Removes floating-point error, and then restores the observed values exactly.
  points <- round(points, 9 - floor(log10(spacing)))
  points[coordinates + padding + 1] <- values
  points[points >= lower & points <= upper]
}

# Whether there are few distinct values, each observed many times, as on a rating scale.
is_small_discrete_set <- function(histogram) {
  rule <- discrete_set_rule
  value_count <- length(histogram$values)
  value_count <= rule$max_value_count &&
    histogram$singleton_fraction < rule$max_singleton_fraction &&
    mean(histogram$counts == 1) < rule$max_singleton_value_fraction &&
    sum(histogram$counts) >= rule$min_mean_count * value_count
}

# The indices of values that are much more frequent than their neighbours, beyond what rounding or
# duplicated rows explain. The test is an overdispersed Poisson tail with a Bonferroni correction.
detect_point_masses <- function(histogram) {
  rule <- point_mass_rule
  counts <- histogram$counts
  value_count <- length(counts)
  is_end <- seq_len(value_count) %in% c(1, value_count)
  # Heaping at round numbers creates many small interior peaks, which would fragment regions.
  min_fractions <- ifelse(is_end, rule$min_fraction[["end"]], rule$min_fraction[["interior"]])
  min_counts <- pmax(rule$min_count, sum(counts) * min_fractions)
  candidates <- which(counts >= min_counts)

  compute_baseline_count <- function(index) {
    window <- max(1, index - rule$neighbour_radius):min(value_count, index + rule$neighbour_radius)
    neighbour_counts <- sort(counts[setdiff(window, index)])
    retained_count <- max(1, length(neighbour_counts) - rule$trimmed_neighbour_count)
    mean(utils::head(neighbour_counts, retained_count))
  }
  baselines <- vapply(candidates, compute_baseline_count, 1)
  scaled_counts <- counts[candidates] / sqrt(baselines)
  p_values <- stats::ppois(scaled_counts - 1, sqrt(baselines), lower.tail = FALSE)
  test_counts <- ifelse(is_end[candidates], 1, value_count)
  is_large <- counts[candidates] >= rule$min_count_ratio * baselines
  candidates[is_large & p_values * test_counts < rule$max_p_value]
}
