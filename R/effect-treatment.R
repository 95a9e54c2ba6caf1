# Encoding of a treatment for the effect estimator, and the diagnostic for its overlap.

# Chosen empirically.
treatment_settings <- list(
  knot_quantiles = c(0.1, 0.5, 0.9),
  # Levels that are neither requested nor among this many most frequent ones are pooled.
  max_frequent_levels = 6,
  # The most levels, over all treatments, at which the fit's ICE curves are evaluated.
  max_level_knots = 6
)

# Chosen empirically.
overlap_settings <- list(
  # A level is unsupported in a row whose propensity is below this fraction of the level's
  # frequency.
  min_relative_propensity = 0.1,
  # A number is unsupported in a row if its residual would be further than this multiple of the
  # range of the training residuals from the middle of that range.
  max_relative_residual = 0.55,
  # The warning is given above this fraction of rows with an unsupported value.
  max_unsupported_fraction = 0.25,
  # It names the values that are unsupported in more than this fraction of rows.
  min_reported_fraction = 0.1
)

# Returns the encoded `values`; `level_count`, which is 0 for a numeric treatment; the `knots` at
# which the fit's ICE curves are evaluated, encoded and as the original `knot_values`; and the
# function `encode`. A binary numeric feature is categorical unless another value is requested.
encode_treatment <- function(values, requested_values, column, treatment_count) {
  read_codes <- function(values) as.vector(read_column(values, column))
  codes <- read_codes(values)
  requested_codes <- read_codes(requested_values)
  distinct_codes <- sort(unique(codes))
  if (length(distinct_codes) < 2) {
    abort_metatrees(
      "{.field {column$label}} is constant in the training rows, so its effect is not identified."
    )
  }
  is_numeric <- is.null(column$levels) &&
    (length(distinct_codes) > 2 || !all(requested_codes %in% distinct_codes))
  if (is_numeric) {
    is_observed <- !is.na(codes)
    probabilities <- treatment_settings$knot_quantiles
    knots <- stats::quantile(codes[is_observed], probabilities, names = FALSE, type = 1)
    knots <- unique(if (min(knots) < max(knots)) knots else range(distinct_codes))
    return(list(
      values = replace(codes, is_observed, winsorise_predictor(codes[is_observed])),
      level_count = 0L,
      knots = knots,
      knot_values = values[match(knots, codes)],
      encode = read_codes
    ))
  }

  codes_by_frequency <- distinct_codes[order(-tabulate(match(codes, distinct_codes)))]
  frequent_codes <- utils::head(codes_by_frequency, treatment_settings$max_frequent_levels)
  unpooled_codes <- sort(union(requested_codes, frequent_codes))
  encode <- function(values) {
    as.double(match(read_codes(values), unpooled_codes, nomatch = length(unpooled_codes) + 1))
  }
  level_indices <- encode(values)
  max_knots <- treatment_settings$max_level_knots / treatment_count
  knots <- sort(utils::head(intersect(codes_by_frequency, requested_codes), max_knots))
  if (length(knots) == 0) {
    knots <- codes_by_frequency[1]
  }
  list(
    values = level_indices,
    level_count = as.integer(max(level_indices, length(unpooled_codes))),
    knots = as.double(match(knots, unpooled_codes)),
    knot_values = values[match(knots, codes)],
    encode = encode
  )
}

# Warns if many of the rows to average over are unlikely to have one of `requested_values` of the
# treatment, given their covariates. This is a violation of the overlap (positivity) assumption.
check_overlap <- function(effect_data, feature_name, requested_values) {
  treatment <- effect_data$treatments[[1]]
  training <- effect_data$training
  population <- effect_data$target %||% training
  predictions <- population$treatment_predictions[[1]]
  residual_range <- range(treatment$values - training$treatment_predictions[[1]][, 1], na.rm = TRUE)
  is_unsupported <- lapply(treatment$encode(requested_values), function(value) {
    if (treatment$level_count > 0) {
      frequency <- stats::weighted.mean(treatment$values == value, training$weights)
      predictions[, value] < overlap_settings$min_relative_propensity * frequency
    } else {
      distance <- abs(value - predictions[, 1] - mean(residual_range))
      distance > overlap_settings$max_relative_residual * diff(residual_range)
    }
  })
  unsupported_fraction <- stats::weighted.mean(Reduce(`|`, is_unsupported), population$weights)
  if (unsupported_fraction > overlap_settings$max_unsupported_fraction) {
    cli::cli_warn(
      c(
        "The requested values of {.field {feature_name}} have poor overlap.",
        x = "For {format_percent(round(unsupported_fraction, 2))} of the rows, similar training \\
        rows rarely have {.or {.val {list_unsupported_values(requested_values, is_unsupported)}}}.",
        i = "The estimate extrapolates, and its interval may be too narrow. Compare closer \\
        values, or restrict {.arg newdata} to rows that could have either value."
      ),
      class = "metatrees_poor_overlap"
    )
  }
}

list_unsupported_values <- function(values, is_unsupported) {
  fractions <- vapply(is_unsupported, mean, 1)
  format(values[fractions > overlap_settings$min_reported_fraction], trim = TRUE)
}
