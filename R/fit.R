# The fit object that metatree() and metaforest() return, and the `model` list inside it.

# A missing predictor in a new row is imputed from the `donor_count` most similar training rows,
# weighted by a kernel of this `bandwidth`. Both are chosen empirically.
default_imputation <- list(donor_count = 40L, bandwidth = 0.25)

# Sums of squares of responses up to this magnitude stay below the largest double, about 1.8e308.
max_response_magnitude <- 1e140

# Builds the untrained model that both tree functions start from. `kind` is "metatree" or
# "metaforest", `parsed_call` comes from parse_fit_call(), and the other arguments are the user's.
# The result has:
# * `recipe`, `response` and `leaf`: how to encode predictors and responses, and the leaf family;
# * `x` and `level_counts`: the feature matrix, and the levels of each column (0 if numeric);
# * `rows`: the encoded response `y`, the `weights`, and the `inputs` (an exposure or an intercept);
# * what screen_response() infers: `rows$is_outlier`, `response$support` and `log_link`;
# * `omitted_rows` and `na_action`: the input rows that have a missing response or zero weight.
new_model <- function(kind, parsed_call, leaf, support = NULL, threads = NULL) {
  leaf <- resolve_leaf(leaf, parsed_call$y)
  check_offsets(parsed_call$recipe$offsets, leaf$type)
  response <- describe_response(parsed_call$y, leaf$type, parsed_call$label, leaf$classes)
  if (kind == "metatree") {
    check_metatree_response(response)
  }
  response <- adapt_response_to_leaf(response, leaf)
  leaf$type <- response$type
  check_limit(length(response$outcomes), "outcomes", "The response")

  y <- read_response(parsed_call$y, response)
  is_usable <- find_usable_rows(y, parsed_call$weights)
  if (!any(is_usable)) {
    abort_metatrees(
      "There are no usable training rows.",
      i = "Supply at least one row with a non-missing response and a positive weight."
    )
  }

  recipe <- fit_feature_encoding(parsed_call, is_usable, kind, leaf)
  x <- encode_features(recipe, parsed_call$values, sum(is_usable), TRUE, is_usable)
  attr(x, "unseen") <- NULL
  recipe$features$regressor <- recipe$features$regressor & leaf$linear

  exposure <- read_exposure(recipe, parsed_call$data, "data")[is_usable]
  rows <- list(
    inputs = make_default_inputs(leaf$type, exposure, nrow(x)),
    y = y[is_usable, , drop = FALSE],
    weights = if (!is.null(parsed_call$weights)) vctrs::vec_slice(parsed_call$weights, is_usable)
  )
  # A meta-tree with a supplied prior is exact, so its whole-number weights always count rows.
  if (kind != "metatree" || is.null(leaf$conjugate_prior)) {
    table <- list(recipe = recipe, x = x, level_counts = recipe$features$level_counts, rows = rows)
    rows["weights"] <- list(resolve_weights(table, parsed_call$data, is_usable))
  }
  if (max(abs(rows$y)) > max_response_magnitude) {
    abort_metatrees(
      "The response is too large to square.",
      i = "Rescale it, so that no magnitude exceeds {max_response_magnitude}."
    )
  }

  response <- fit_support(response, rows, support, infer = is.null(leaf$conjugate_prior))
  rows$y <- pad_response(response, rows$y)
  model <- list(
    kind = kind,
    recipe = recipe,
    response = response,
    leaf = leaf,
    x = x,
    level_counts = recipe$features$level_counts,
    imputation = default_imputation,
    rows = rows,
    omitted_rows = which(!is_usable),
    na_action = record_na_action(parsed_call, is_usable)
  )
  # A meta-tree with a supplied prior is the exact posterior of the data as given.
  if (kind == "metatree" && !is.null(leaf$conjugate_prior)) {
    return(model)
  }
  rlang::local_options(metatrees.threads = resolve_threads(threads))
  screen_response(response, model, support)
}

# Restricts the training data of `model` to the rows with these indices.
slice_model <- function(model, row_indices) {
  model$x <- model$x[row_indices, , drop = FALSE]
  model$rows <- lapply(model$rows, function(values) {
    if (!is.null(values)) vctrs::vec_slice(values, row_indices)
  })
  model
}

# Wraps a trained model. Its `id`, an exact hash, ties predictives and cache entries to this fit.
new_fit <- function(model, call, ...) {
  model[c("id", "checksum")] <- NULL
  model$id <- compute_checksum_cpp(model, exact = TRUE)
  structure(
    list(format = format_version, call = call, model = add_checksum(model), ...),
    class = c(model$kind, "metatrees_fit")
  )
}

# Returns the model of `fit`, verified and in the current format. All code reads a fit through this.
# `class` is the class that `fit` must have, and `arg` its name in error messages.
get_model <- function(fit, class = "metatrees_fit", arg = "object") {
  expected <- if (class == "metatree") {
    "a fit from `metatree()`"
  } else {
    "a fit from `metatree()` or `metaforest()`"
  }
  check_class(fit, class, expected, arg)
  check_format(if (is.list(fit)) fit[["format"]])
  if (fit[["format"]] == format_version) verify_checksum(fit[["model"]]) else migrate_fit(fit)
}

# The first lines of print() and summary().
format_fit_heading <- function(model) {
  is_metatree <- model$kind == "metatree"
  title <- if (is_metatree) {
    "Meta-tree"
  } else {
    paste("Meta-forest of", format_quantity(get_tree_count(model), "tree"))
  }
  slopes <- if (is_metatree && model$leaf$linear) {
    paste(" with", format_quantity(length(model$leaf_inputs$columns), "slope"))
  }
  rows <- format_quantity(nrow(model$x), "row")
  predictors <- format_quantity(length(model$recipe$columns), "predictor")
  c(
    paste(title, "for", model$response$label),
    paste0(rows, ", ", predictors, "; ", model$leaf$name, " leaves", slopes),
    describe_shared_parameters(model$response, model),
    describe_support(model$response),
    describe_link(model$log_link),
    describe_lone_outliers(model)
  )
}
