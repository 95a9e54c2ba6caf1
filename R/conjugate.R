# The base class of the conjugate models. A model is a list of its hyperparameters. Its "state"
# attribute has the prior and the accumulated sufficient statistics, from which those are computed,
# and the data encoding that the first update fixed. R/conjugate-history.R adds the update history.
#
# A family implements these generics, and a C++ class that src/convert.cpp registers.

# The C++ family and its prior.
get_family_spec <- function(model) UseMethod("get_family_spec")
# The hyperparameters as a list, from the vector that C++ returns.
unpack_fields <- function(model, values) UseMethod("unpack_fields")
# The model with scalar hyperparameters expanded to the dimensions of the data, and named after
# `coefficients` (NULL if there are none) and the outcomes of `response`.
resize_prior <- function(model, coefficients, response) UseMethod("resize_prior")
# The names of its parameters, in the order of the C++ terms.
get_term_names <- function(model) UseMethod("get_term_names")
# A list of parameters in their documented shapes, from `values` with a row for each draw.
reshape_parameters <- function(model, values) UseMethod("reshape_parameters")
# The posterior means and modes, in the order of a draw. `joint` selects the joint mode instead of
# the marginal modes.
compute_parameter_mean <- function(model) UseMethod("compute_parameter_mean")
compute_parameter_mode <- function(model, joint) UseMethod("compute_parameter_mode")
# The response that the model predicts before its first update.
make_prior_response <- function(model) UseMethod("make_prior_response")

#' @export
resize_prior.default <- function(model, coefficients, response) model

#' @export
unpack_fields.default <- function(model, values) rlang::set_names(as.list(values), names(model))

# `fields` are the hyperparameters, `type` is the response type, and `classes` has the class labels
# or their number. `is_resizable` says whether the first update determines the dimensions.
new_conjugate <- function(
  fields,
  class,
  type,
  title,
  regression = FALSE,
  classes = NULL,
  is_resizable = FALSE
) {
  state <- list(
    format = format_version,
    type = type,
    title = title,
    regression = regression,
    classes = classes,
    is_resizable = is_resizable,
    prior_fields = fields,
    fields = fields,
    statistics = NULL,
    n = 0
  )
  structure(fields, class = c(class, "conjugate_model"), state = add_checksum(state))
}

get_state <- function(model) migrate_state(attr(model, "state"))

get_hyperparameters <- function(model) unclass(model)[seq_along(model)]

set_hyperparameters <- function(model, fields) `attributes<-`(fields, attributes(model))

update_state <- function(model, ...) {
  state <- get_state(model)
  changes <- list(...)
  state[names(changes)] <- changes
  state$fields <- get_hyperparameters(model)
  `attr<-`(model, "state", add_checksum(state))
}

# Validates `model`. If the user has modified its hyperparameters, returns a new prior with them.
check_conjugate_model <- function(model, arg = "prior") {
  check_class(model, "conjugate_model", "a conjugate model such as `niw()`", arg)
  state <- get_state(model)
  check_format(if (is.list(state)) state$format)
  verify_checksum(state)
  if (identical(get_hyperparameters(model), state$fields)) {
    return(model)
  }
  if (!identical(names(model), names(state$fields))) {
    abort_damaged_object()
  }
  new_prior <- do.call(class(model)[1], get_hyperparameters(model))
  if (is.null(state$response)) {
    new_prior
  } else {
    freeze_model_spec(new_prior, state$response, state$recipe)
  }
}

# Fixes the dimensions, response and formula of `model`, at its first update.
freeze_model_spec <- function(model, response, recipe) {
  model <- resize_prior(model, recipe$coefficients, response)
  update_state(
    model,
    prior_fields = get_hyperparameters(model),
    response = response,
    recipe = recipe,
    is_resizable = FALSE
  )
}

get_prior_spec <- function(model) {
  get_family_spec(set_hyperparameters(model, get_state(model)$prior_fields))
}

merge_statistics <- function(model, ...) {
  merge_statistics_cpp(get_prior_spec(model), list(...), rep(1, ...length()))
}

# The posterior given the sufficient `statistics` of all its data, whose total weight is `n`.
set_statistics <- function(model, statistics, n) {
  state <- get_state(model)
  fields <- state$prior_fields
  if (n > 0) {
    # Assigning into the prior's fields preserves their names and dimensions.
    posterior_fields <- unpack_fields(
      model,
      compute_hyperparameters_cpp(get_prior_spec(model), statistics)
    )
    for (name in names(fields)) {
      fields[[name]][] <- posterior_fields[[name]]
    }
  }
  set_history(
    update_state(set_hyperparameters(model, fields), statistics = statistics, n = n),
    NULL
  )
}

# The response of `model`, before or after its first update.
get_conjugate_response <- function(model) get_state(model)$response %||% make_prior_response(model)

#' @export
make_prior_response.default <- function(model) {
  scale <- get_family_spec(model)$scale
  values <- matrix(0, 0, NCOL(scale), dimnames = list(NULL, colnames(scale)))
  describe_response(values, get_state(model)$type, "y")
}

#' @export
print.conjugate_model <- function(x, digits = 4, ...) {
  state <- get_state(check_conjugate_model(x, "x"))
  cat(
    state$title,
    if (state$n > 0) paste("posterior after", format_quantity(state$n, "observation")) else "prior"
  )
  cat(if (!is.null(state$recipe)) paste0(": ", state$recipe$text), "\n", sep = "")
  for (name in names(x)) {
    if (length(x[[name]]) == 1) {
      cat(name, ": ", format(drop(x[[name]]), digits = digits), "\n", sep = "")
    } else {
      cat(name, ":\n", sep = "")
      print(x[[name]], digits = digits)
    }
  }
  invisible(x)
}

#' @export
nobs.conjugate_model <- function(object, ...) get_state(object)$n
