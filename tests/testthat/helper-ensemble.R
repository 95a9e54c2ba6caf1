# The training specification that metaforest() passes to C++, for tests of the pipeline's steps.
make_test_spec <- function(x, y, leaf = NULL, groups = NULL, time = NULL) {
  model <- new_model("metaforest", parse_fit_call(NULL, NULL, x, y, rlang::quo(NULL), NULL), leaf)
  model$rows$group <- groups
  model$rows$time <- time
  model$prior <- resolve_prior(tree_prior(), 30L, model$recipe)
  make_training_spec(model, deduplicate_rows(model, 1), seed = 1, tree_count = 10L)
}

# The support that either tree function infers for the column `y` of `data`.
infer_test_support <- function(data, weights = NULL, support = NULL) {
  parsed_call <- parse_fit_call(y ~ ., data, NULL, NULL, rlang::quo(!!weights), NULL)
  new_model("metatree", parsed_call, leaf = NULL, support)$response$support
}
