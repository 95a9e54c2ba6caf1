# Writes tests/testthat/reference/predictions.json with the installed package. Run it from the top
# of the repository, and only after an intended change to training:
#
#   Rscript data-raw/reference-predictions.R             # both models
#   Rscript data-raw/reference-predictions.R metaforest  # keeps the metatree entries
library(metatrees)
source("tests/testthat/helper-pinned-predictions.R")

output_path <- "tests/testthat/reference/predictions.json"

# The Monte Carlo tolerance of an output is a multiple of its largest mean error over other seeds.
# The multiplier and the minimum, in predictive SDs, were chosen empirically.
replicate_seeds <- 2:5
tolerance_multiplier <- 2
min_tolerance <- 0.05

# The predictive SD of each row on the scale of each output. Several outcomes use the mean of their
# variances, and classes use the mean variance of their indicators.
compute_predictive_sd <- function(fit, response_name, output_name) {
  newdata <- make_reference_newdata()
  pred <- predictive(fit, newdata)
  variances <- if (has_class_response(fit, newdata)) {
    probabilities(pred) * (1 - probabilities(pred))
  } else {
    variance(pred)
  }
  predictive_sd <- unname(sqrt(rowMeans(as.matrix(variances))))
  stopifnot(is.finite(predictive_sd), predictive_sd > 0)
  is_proportion <- response_name == "binomial" && output_name == "mean_intervals"
  if (is_proportion) predictive_sd / newdata$trials else predictive_sd
}

make_reference_entry <- function(response_name, model_name) {
  fit <- fit_reference_model(model_name, response_name)
  predictions <- compute_reference_predictions(fit)
  replicates <- lapply(replicate_seeds, function(seed) {
    compute_reference_predictions(fit_reference_model(model_name, response_name, seed))
  })
  make_output_entry <- function(output_name) {
    values <- predictions[[output_name]]
    predictive_sd <- compute_predictive_sd(fit, response_name, output_name)
    compute_mean_error <- function(replicate) {
      mean(compute_standardised_errors(replicate[[output_name]], values, predictive_sd))
    }
    max_error <- max(vapply(replicates, compute_mean_error, 1))
    list(
      values = values,
      predictive_sd = signif(predictive_sd, 4),
      tolerance = signif(max(tolerance_multiplier * max_error, min_tolerance), 2)
    )
  }
  list(outputs = sapply(names(predictions), make_output_entry, simplify = FALSE))
}

model_names <- commandArgs(trailingOnly = TRUE)
if (length(model_names) == 0) {
  model_names <- names(reference_fit_functions)
}
stopifnot(model_names %in% names(reference_fit_functions))

references <- list()
if (file.exists(output_path)) {
  references <- jsonlite::read_json(output_path, simplifyVector = TRUE)
}
for (model_name in model_names) {
  references[[model_name]] <- list(
    version = format(packageVersion("metatrees")),
    platform = get_platform_fingerprint(),
    responses = sapply(names(pinned_responses), make_reference_entry, model_name, simplify = FALSE)
  )
}
jsonlite::write_json(references, output_path, auto_unbox = TRUE, digits = I(13), pretty = TRUE)
