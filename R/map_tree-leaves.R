# The leaf models of the MAP tree, as text and as predictive distributions.

# A printed regression is accurate to the noise scale divided by this, half of the documented 1%.
equation_precision <- 200

# Fits a leaf model to each element of `row_sets`. Returns their `text`, any `coefficients`, and
# their `predictive` distributions at the mean regressors of those rows.
describe_nodes <- function(model, row_sets) {
  inputs <- model$leaf_inputs
  x <- model$x[, inputs$columns + 1, drop = FALSE]
  regressors <- lapply(row_sets, function(rows) {
    t(pmin(pmax(t(x[rows, , drop = FALSE]), inputs$lower), inputs$upper))
  })
  mean_inputs <- lapply(regressors, function(x) {
    c(numeric(), if (inputs$has_leading_column) 1, (colMeans(x) - inputs$centre) / inputs$scale)
  })
  mean_inputs <- matrix(unlist(mean_inputs), ncol = length(row_sets))
  leaves <- compute_leaf_posteriors_cpp(model, row_sets, mean_inputs)
  view <- list(kind = "stored", mixtures = leaves$mixtures)
  pred <- new_predictive(view, length(row_sets), model$response)
  descriptions <- describe_leaf_posteriors(
    model$response,
    model,
    leaves$posteriors,
    pred,
    regressors
  )
  c(descriptions, list(predictive = pred))
}

# Element `index` of each hyperparameter vector in `posteriors`.
get_posterior_elements <- function(posteriors, index) vapply(posteriors, `[`, 1, index)

# Unpacks the hyperparameters of a Gaussian or hurdle leaf, in the data's units. The intercept
# includes the mean of the noise mixture.
extract_leaf_regression <- function(posterior, model) {
  inputs <- model$leaf_inputs
  coefficient_names <- get_leaf_coefficient_names(model)
  coefficient_count <- length(coefficient_names)
  outcomes <- model$response$outcomes %||% model$response$label
  sizes <- c(
    mean = coefficient_count * length(outcomes),
    precision = coefficient_count^2,
    df = 1,
    scale = length(outcomes)^2
  )
  sizes["alpha"] <- length(posterior) - sum(sizes)
  hyperparameters <- split(posterior, factor(rep(names(sizes), sizes), names(sizes)))

  noise_scale <- sqrt(diag(matrix(hyperparameters$scale, length(outcomes))) / hyperparameters$df)
  noise_mean <- noise_scale * sum(model$noise$weight * model$noise$shift)
  coefficients <- matrix(hyperparameters$mean, coefficient_count)
  dimnames(coefficients) <- list(coefficient_names, outcomes)
  slopes <- coefficients[-1, , drop = FALSE] / inputs$scale
  coefficients[-1, ] <- slopes
  coefficients[1, ] <- coefficients[1, ] - colSums(slopes * inputs$centre) + noise_mean
  list(
    coefficients = coefficients,
    noise_scale = noise_scale,
    point_masses = model$family$point_masses,
    point_mass_probabilities = proportions(hyperparameters$alpha)[-1]
  )
}

# `regression` comes from extract_leaf_regression(), and `x` has the regressors of the leaf's rows.
describe_leaf_regression <- function(regression, x) {
  coefficients <- regression$coefficients
  format_outcome <- function(j) {
    tolerance <- regression$noise_scale[j] / equation_precision
    slope_names <- rownames(coefficients)[-1]
    format_equation(coefficients[1, j], coefficients[-1, j], slope_names, x, tolerance)
  }
  equations <- vapply(seq_len(ncol(coefficients)), format_outcome, "")
  noise <- format_fixed(regression$noise_scale, 3)
  text <- paste0(colnames(coefficients), " = ", equations, " (noise ", noise, ")")
  if (length(regression$point_masses) == 0) {
    return(paste(text, collapse = "; "))
  }
  percentages <- round(100 * regression$point_mass_probabilities)
  point_masses <- paste0(format_fixed(regression$point_masses, 7), " in ", percentages, "%")
  paste0(toString(point_masses), ", otherwise ", text)
}

# Formats a linear function, centred on a rounded mean of the rows `x`, so that its error is within
# `tolerance` at every row. Half of the tolerance is for dropped terms, and half for rounding.
format_equation <- function(intercept, slopes, slope_names, x, tolerance) {
  ranges <- vapply(seq_along(slopes), function(j) diff(range(x[, j])), 1)
  rounding_units <- 10^floor(log10(ranges / 4))
  centres <- ifelse(ranges > 0, round(colMeans(x) / rounding_units) * rounding_units, x[1, ])
  max_offsets <- vapply(seq_along(slopes), function(j) max(abs(x[, j] - centres[j])), 1)
  centred_intercept <- intercept + sum(slopes * centres)

  max_effects <- abs(slopes) * max_offsets
  by_effect <- order(max_effects)
  retained <- sort(by_effect[cumsum(max_effects[by_effect]) > tolerance / 2])
  term_tolerance <- tolerance / 2 / (length(retained) + 1)
  format_term <- function(j) {
    digits <- count_required_digits(slopes[j], term_tolerance / max_offsets[j])
    sign <- if (slopes[j] < 0) "-" else "+"
    variable <- format_centred_variable(slope_names[j], centres[j])
    paste(sign, format_fixed(abs(slopes[j]), digits), variable)
  }
  intercept_digits <- count_required_digits(centred_intercept, term_tolerance)
  terms <- c(format_fixed(centred_intercept, intercept_digits), vapply(retained, format_term, ""))
  paste(terms, collapse = " ")
}

format_centred_variable <- function(name, centre) {
  if (centre == 0) {
    return(name)
  }
  paste0("(", name, if (centre < 0) " + " else " - ", format_fixed(abs(centre), double_digits), ")")
}
