read_reference <- function(name) {
  skip_if_not_installed("jsonlite")
  jsonlite::read_json(
    test_path("reference", paste0(name, ".json")),
    simplifyVector = TRUE,
    simplifyDataFrame = FALSE
  )
}

extract_field <- function(items, name) unlist(lapply(items, `[[`, name))

# Compares elementwise, so that a large element cannot mask the relative error of a small one.
expect_close <- function(actual, expected, tolerance = 1e-9, unit = pmax(abs(expected), 1e-300)) {
  expect_length(as.vector(actual), length(expected))
  expect_lt(max(abs(as.vector(actual) - as.vector(expected)) / as.vector(unit)), tolerance)
}

expect_near <- function(actual, expected, tolerance) {
  expect_close(actual, expected, tolerance, unit = 1)
}

expect_metatrees_error <- function(code, pattern) {
  error <- expect_error(code, class = "metatrees_error")
  expect_match(gsub("\\s+", " ", cli::ansi_strip(conditionMessage(error))), pattern)
}

# A predictive of length 1 with the given mixture components. `parameters` has a column for each.
make_mixture <- function(component_type, weights, parameters, type = "continuous", bounds = NULL) {
  mixtures <- list(
    component_type = component_type,
    width = nrow(parameters),
    weight = as.double(weights),
    parameters = as.double(parameters),
    ends = length(weights)
  )
  mixtures$bounds <- bounds
  new_predictive(list(kind = "stored", mixtures = mixtures), 1, list(type = type, label = "y"))
}

load_standardised_diabetes <- function() {
  data <- metatrees::diabetes
  for (name in setdiff(names(data), c("sex", "set"))) {
    training_values <- data[[name]][data$set == "train"]
    data[[name]] <- (data[[name]] - mean(training_values)) /
      sqrt(mean((training_values - mean(training_values))^2))
  }
  split(data, data$set)
}

make_published_leaf <- function() normal_gamma_lm(0, 1, 2.1, 1)
