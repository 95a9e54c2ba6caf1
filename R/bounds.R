# Infers the bounds of a continuous response. A bound is a hypothesis, which the pilot's out-of-fold
# predictions test: without it, how many rows would have fallen beyond it? If many were expected and
# none came, it is real. If none were expected, the data have not tested it, and a trend may cross
# it.
#
# Evidence is the log likelihood ratio of a model with the bound to one with normal errors.

bound_rule <- list(
  min_evidence = 3, # Without a bound, more has a probability of about 5%.
  min_limit_evidence = 6, # With this much for a bound at 0, the other sign is impossible.
  powers = c(0.5, 0) # The square root and the logarithm.
)

# Sets the bounds and the limits of `support`, which has its discrete values.
infer_bounds <- function(support, histogram, pilot) {
  lower <- infer_lower_bound(support, histogram, pilot)
  upper <- -infer_lower_bound(
    list(point_masses = -support$point_masses, support_points = -rev(support$support_points)),
    list(values = -rev(histogram$values), counts = rev(histogram$counts)),
    utils::modifyList(pilot, lapply(pilot[c("clipped_y", "location")], `-`))
  )
  support[c("lower", "lower_limit", "upper", "upper_limit")] <- c(lower, upper)
  support
}

# Returns the highest bound that has evidence, and the limit.
infer_lower_bound <- function(support, histogram, pilot) {
  values <- histogram$values
  minimum <- values[1]
  # A discrete value stands for those that round to it.
  margin <- if (length(support$support_points) > 0) min(diff(values)) / 2 else 0
  compute_evidence <- function(bound) compute_truncation_evidence(pilot, bound - margin)

  # The minimum is chosen after seeing the data, so only its own recurrence can speak for it.
  minimum_evidence <- if (minimum %in% support$point_masses) {
    Inf
  } else if (margin > 0) {
    min(compute_evidence(minimum), histogram$counts[1])
  } else {
    0
  }
  bound <- if (minimum_evidence > bound_rule$min_evidence) minimum else -Inf
  if (minimum < 0) {
    # Mirrored, this is the 1 of a proportion or the 100 of a percentage.
    power_of_ten <- -10^ceiling(log10(-minimum))
    is_bound <- max(values) <= 0 && compute_evidence(power_of_ten) > bound_rule$min_evidence
    return(c(max(bound, if (is_bound) power_of_ten), -Inf))
  }
  power_evidence <- compute_power_evidence(pilot)
  zero_evidence <- max(compute_evidence(0), power_evidence, if (minimum == 0) minimum_evidence)
  # Whole numbers are taken for counts, unless their errors show that 0 is nothing special.
  is_count <- all(values == round(values)) && power_evidence > -bound_rule$min_evidence
  c(
    max(bound, if (zero_evidence > bound_rule$min_evidence || is_count) 0),
    if (zero_evidence > bound_rule$min_limit_evidence) 0 else -Inf
  )
}

# The evidence for truncating the errors at a lower `bound`: about the number of rows expected
# below.
compute_truncation_evidence <- function(pilot, bound) {
  error <- compute_root_mean_square(pilot$clipped_y - pilot$location, pilot$weights)
  if (error == 0) {
    return(0)
  }
  -sum(pilot$weights * stats::pnorm((pilot$location - bound) / error, log.p = TRUE))
}

# Counts and amounts show their bound without coming near it: their errors are skewed, and shrink
# towards 0. This is the evidence that errors are normal after a power transform of both the
# response and its prediction (Carroll and Ruppert, 1984).
compute_power_evidence <- function(pilot) {
  y <- pmax(pilot$clipped_y, 0)
  shift <- choose_log_shift(y)
  location <- pmax(pilot$location, min(y)) + shift
  y <- y + shift
  weights <- pilot$weights
  compute_log_likelihood <- function(power) {
    errors <- if (power == 0) log(y / location) else (y^power - location^power) / power
    errors <- errors - stats::weighted.mean(errors, weights)
    sum(weights * ((power - 1) * log(y) - log(compute_root_mean_square(errors, weights))))
  }
  evidence <- max(vapply(bound_rule$powers, compute_log_likelihood, 1)) - compute_log_likelihood(1)
  if (is.finite(evidence)) evidence else 0
}

compute_root_mean_square <- function(values, weights) sqrt(stats::weighted.mean(values^2, weights))
