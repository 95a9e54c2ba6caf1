#' Conjugate models for normal data
#'
#' Four special cases of the matrix-normal inverse-Wishart prior. A prior and a posterior have the
#' same class: [update_posterior()] conditions on data, [predictive()] gives the posterior
#' predictive distributions, and [marginal()] the posterior of a parameter. Each can also be the
#' `leaf` of a tree model.
#'
#' * `niw()`: x ~ N(mu, Sigma), with Sigma ~ IW(df, scale) and mu ~ N(mean, Sigma / kappa).
#' * `normal_gamma()`: x ~ N(mu, 1 / tau), with tau ~ Gamma(shape, rate) and
#'   mu ~ N(mean, 1 / (kappa tau)).
#' * `normal_gamma_lm()`: y ~ N(x'b, 1 / tau), with tau ~ Gamma(shape, rate) and
#'   b ~ N(mean, (tau precision)^-1).
#' * `niw_lm()`: y ~ N(B'x, Sigma), with Sigma ~ IW(df, scale) and
#'   vec(B) ~ N(vec(mean), Sigma x precision^-1).
#'
#' The last covariance is a Kronecker product. In D dimensions, IW(df, scale) has mean
#' scale / (df - D - 1).
#'
#' @param mean The prior mean: for `niw_lm()`, a matrix of coefficients by outcomes. The intercept
#'   comes first. One number is recycled.
#' @param kappa The prior sample size of the mean, in observations.
#' @param df Degrees of freedom, above D - 1.
#' @param scale,precision Symmetric positive-definite matrices. A number or a vector specifies a
#'   diagonal matrix.
#' @param shape,rate The gamma prior of the precision.
#' @returns A conjugate model: a list of these hyperparameters, such as `post$mean`.
#' @family conjugate models
#' @examples
#' post <- update_posterior(niw(c(3, 70), 1, 4, diag(2)), faithful)
#' post
#' coef(post)
#'
#' regression <- update_posterior(normal_gamma_lm(0, 0.01, 1, 1), cars, dist ~ speed)
#' hd_region(predictive(regression, data.frame(speed = c(10, 20))))
#' @export
niw <- function(mean, kappa, df, scale) {
  mean <- drop(check_numbers(mean))
  is_resizable <- length(mean) == 1 && length(scale) == 1 && !is.matrix(scale)
  check_limit(length(mean), "dimensions")
  scale <- check_scale_matrix(scale, if (length(mean) > 1) length(mean))
  outcomes <- (if (length(mean) > 1) names(mean)) %||% colnames(scale)
  mean <- rlang::set_names(rep_len(mean, nrow(scale)), outcomes)
  fields <- list(
    mean = mean,
    kappa = check_positive(kappa),
    df = check_wishart_df(df, nrow(scale)),
    scale = set_square_dimnames(scale, outcomes)
  )
  new_conjugate(
    fields,
    c("niw", "gaussian_model"),
    "continuous",
    "Normal-inverse-Wishart",
    is_resizable = is_resizable
  )
}

#' @rdname niw
#' @export
normal_gamma <- function(mean, kappa, shape, rate) {
  if (length(check_numbers(mean)) != 1) {
    abort_metatrees("{.arg mean} must be one number.", i = "For several outcomes, use {.fn niw}.")
  }
  fields <- list(
    mean = as.double(mean),
    kappa = check_positive(kappa),
    shape = check_positive(shape),
    rate = check_positive(rate)
  )
  new_conjugate(fields, c("normal_gamma", "gaussian_model"), "continuous", "Normal-gamma")
}

#' @rdname niw
#' @export
normal_gamma_lm <- function(mean, precision, shape, rate) {
  mean <- drop(check_numbers(mean))
  is_resizable <- length(mean) == 1 && length(precision) == 1
  if (is_resizable) {
    precision <- check_positive(precision)
  } else {
    precision <- check_scale_matrix(precision, if (length(mean) > 1) length(mean))
    if (length(mean) == 1) mean <- rep(unname(mean), nrow(precision))
  }
  fields <- list(
    mean = mean,
    precision = precision,
    shape = check_positive(shape),
    rate = check_positive(rate)
  )
  new_conjugate(
    fields,
    c("normal_gamma_lm", "gaussian_model"),
    "continuous",
    "Normal-gamma regression",
    regression = TRUE,
    is_resizable = is_resizable
  )
}

#' @rdname niw
#' @export
niw_lm <- function(mean, precision, df, scale) {
  mean <- check_numbers(mean)
  if (length(mean) > 1) {
    mean <- check_class(mean, "matrix", "one number, or a matrix of coefficients by outcomes")
  }
  mean_dimensions <- dim(mean)
  is_scalar <- function(x) is.null(mean_dimensions) && length(x) == 1
  precision <- if (is_scalar(precision)) {
    check_positive(precision)
  } else {
    check_scale_matrix(precision, mean_dimensions[1])
  }
  scale <- if (is_scalar(scale)) {
    check_positive(scale)
  } else {
    check_scale_matrix(scale, mean_dimensions[2])
  }
  fields <- list(
    mean = mean,
    precision = precision,
    df = check_wishart_df(df, NROW(scale)),
    scale = scale
  )
  new_conjugate(
    fields,
    c("niw_lm", "gaussian_model"),
    "continuous",
    "Multivariate regression",
    regression = TRUE,
    is_resizable = is.null(mean_dimensions)
  )
}

set_square_dimnames <- function(x, names) `dimnames<-`(x, if (!is.null(names)) list(names, names))

# For one outcome, a gamma prior on the precision is an inverse-Wishart prior on the variance with
# df = 2 shape and scale = 2 rate.
#' @export
get_family_spec.gaussian_model <- function(model) {
  precision <- as.matrix(model[["precision"]] %||% model$kappa)
  scale <- as.matrix(model[["scale"]] %||% (2 * model$rate))
  list(
    family_name = "gaussian",
    mean = rep_len(as.vector(model$mean), nrow(precision) * nrow(scale)),
    precision = precision,
    df = model[["df"]] %||% (2 * model$shape),
    scale = scale
  )
}

# `values` has the mean, precision, df and scale; halving the last two gives the shape and rate.
#' @export
unpack_fields.gaussian_model <- function(model, values) {
  fields <- rlang::set_names(
    split(values, rep(1:4, lengths(get_hyperparameters(model)))),
    names(model)
  )
  if (!is.null(fields$shape)) {
    fields[3:4] <- lapply(fields[3:4], `/`, 2)
  }
  fields
}

#' @export
resize_prior.gaussian_model <- function(model, coefficients, response) {
  state <- get_state(model)
  spec <- get_family_spec(model)
  coefficient_count <- if (state$regression) length(coefficients) else 1
  outcome_count <- max(1, length(response$outcomes))
  check_limit(max(coefficient_count, outcome_count), "dimensions", "The model")
  resize_matrix <- function(matrix, size, noun, names) {
    if (nrow(matrix) != size && !(state$is_resizable && length(matrix) == 1)) {
      abort_metatrees(
        "The prior is for {format_quantity(nrow(matrix), noun)}, but the data give {size}: \\
        {.field {names}}.",
        i = "Supply hyperparameters of that size, or scalars."
      )
    }
    if (nrow(matrix) == size) matrix else diag(matrix[1], size)
  }
  if (outcome_count > 1 && is.null(model[["scale"]])) {
    abort_metatrees(
      "This model is for one outcome, but the response has {outcome_count}.",
      i = "Use {.fn niw} or {.fn niw_lm}."
    )
  }
  scale <- resize_matrix(
    spec$scale,
    outcome_count,
    "outcome",
    response$outcomes %||% response$label
  )
  precision <- resize_matrix(spec$precision, coefficient_count, "coefficient", coefficients)
  mean <- matrix(spec$mean, coefficient_count, outcome_count)
  outcome_names <- if (isTRUE(response$has_names)) response$outcomes
  # Named hyperparameters are reordered to match the data.
  match_names <- function(prior_names, data_names) {
    if (setequal(prior_names, data_names) && length(data_names) > 1) {
      match(data_names, prior_names)
    } else {
      TRUE
    }
  }
  row_order <- match_names(
    if (is.matrix(model$mean)) rownames(model$mean) else names(model$mean),
    coefficients
  )
  column_order <- match_names(colnames(model$mean) %||% colnames(scale), outcome_names)
  mean <- mean[row_order, column_order, drop = FALSE]
  fields <- get_hyperparameters(model)
  if (!is.null(fields[["scale"]])) {
    check_wishart_df(fields$df, outcome_count)
    fields$scale <- set_square_dimnames(
      scale[column_order, column_order, drop = FALSE],
      outcome_names
    )
  }
  if (state$regression) {
    fields$precision <- set_square_dimnames(
      precision[row_order, row_order, drop = FALSE],
      coefficients
    )
  }
  fields$mean <- if (inherits(model, "niw_lm")) {
    `dimnames<-`(mean, list(coefficients, outcome_names))
  } else {
    rlang::set_names(as.vector(mean), if (state$regression) coefficients else outcome_names)
  }
  set_hyperparameters(model, fields)
}

get_coefficient_names <- function(model) {
  coefficient_count <- nrow(get_family_spec(model)$precision)
  get_state(model)$recipe$coefficients %||%
    c("(Intercept)", paste0("b", seq_len(coefficient_count - 1), recycle0 = TRUE))
}

#' @export
get_term_names.gaussian_model <- function(model) {
  if (!is.null(model[["shape"]])) {
    return(make.unique(c(
      if (get_state(model)$regression) get_coefficient_names(model) else "mean",
      "variance",
      "precision"
    )))
  }
  outcomes <- colnames(model$scale) %||% seq_len(NROW(model$scale))
  pairs <- which(lower.tri(as.matrix(model$scale), diag = TRUE), arr.ind = TRUE)
  c(
    if (inherits(model, "niw")) {
      paste0("mean[", outcomes, "]")
    } else {
      paste0("coef[", outer(get_coefficient_names(model), outcomes, paste, sep = ","), "]")
    },
    paste0("cov[", outcomes[pairs[, 2]], ",", outcomes[pairs[, 1]], "]")
  )
}

#' @export
reshape_parameters.gaussian_model <- function(model, values) {
  spec <- get_family_spec(model)
  draw_count <- nrow(values)
  outcomes <- colnames(model[["scale"]])
  mean_columns <- seq_along(spec$mean)
  mean <- values[, mean_columns, drop = FALSE]
  cov <- values[, length(mean_columns) + seq_along(spec$scale), drop = FALSE]
  stack_draws <- function(x, row_count, row_names) {
    array(
      t(x),
      c(row_count, nrow(spec$scale), draw_count),
      if (!is.null(c(row_names, outcomes))) list(row_names, outcomes, NULL)
    )
  }
  switch(
    class(model)[1],
    niw = list(
      mean = `colnames<-`(mean, outcomes),
      cov = stack_draws(cov, nrow(spec$scale), outcomes)
    ),
    niw_lm = list(
      coef = stack_draws(mean, nrow(spec$precision), get_coefficient_names(model)),
      cov = stack_draws(cov, nrow(spec$scale), outcomes)
    ),
    normal_gamma = list(mean = drop(mean), variance = drop(cov)),
    normal_gamma_lm = list(
      coef = `colnames<-`(mean, get_coefficient_names(model)),
      variance = drop(cov)
    )
  )
}

# In the joint density, each of the k rows of coefficients contributes a factor |Sigma|^(-1/2),
# which adds k to the denominator of the covariance's mode.
#' @export
compute_parameter_mode.gaussian_model <- function(model, joint) {
  spec <- get_family_spec(model)
  c(spec$mean, spec$scale / (spec$df + nrow(spec$scale) + 1 + joint * nrow(spec$precision)))
}

#' @export
compute_parameter_mean.gaussian_model <- function(model) {
  spec <- get_family_spec(model)
  dimensions <- nrow(spec$scale)
  cov <- if (spec$df > dimensions + 1) {
    spec$scale / (spec$df - dimensions - 1)
  } else {
    ifelse(diag(dimensions) == 1, Inf, NaN)
  }
  c(if (spec$df > dimensions) spec$mean else spec$mean * NaN, cov)
}
