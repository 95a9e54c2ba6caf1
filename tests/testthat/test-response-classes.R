# Registers the `leaf` name "custom" for a subclass of counts that metatree() does not support.
local_custom_response <- function(envir = parent.frame()) {
  namespace <- asNamespace("metatrees")
  original_types <- namespace$leaf_response_types
  utils::assignInNamespace("leaf_response_types", c(original_types, custom = "custom"), namespace)
  withr::defer(utils::assignInNamespace("leaf_response_types", original_types, namespace), envir)
  methods <- list(
    get_class_hierarchy.response_custom = function(response) c("custom", "counts", "univariate"),
    supports_metatree.response_custom = function(response) FALSE
  )
  method_table <- namespace[[".__S3MethodsTable__."]]
  list2env(methods, method_table)
  withr::defer(rm(list = names(methods), envir = method_table), envir)
}

test_that("a response class can be supported by metaforest() only", {
  local_custom_response()
  data <- simulate_mixed_data()
  expect_metatrees_error(metatree(count ~ a + b, data, leaf = "custom"), "metaforest")
  fit <- fit_functions$metaforest(count ~ a + b, data, leaf = "custom")
  expect_s3_class(get_model(fit)$response, "response_custom")
  expect_finite_predictions(fit, data)
})
