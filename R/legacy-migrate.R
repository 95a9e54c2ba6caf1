# Converts objects saved in formats 1 and 2 to the current format, each time they are used. Every
# migration verifies the saved checksum first. Code outside R/legacy-*.R sees only current objects.

# Keys ---------------------------------------------------------------------------------------------

# For each kind of list, the current key of every renamed key of formats 1 and 2.
legacy_keys <- list(
  model = c(
    levels = "level_counts",
    left_out = "omitted_rows",
    given = "na_action",
    clip_limit = "clip_threshold",
    parts = "tree_sets",
    supplied = "has_supplied_structures",
    updated = "is_updated",
    may_lack_fit = "allows_misspecification",
    wild = "outlier_rows"
  ),
  rows = c(clipped = "clipped_y", effective = "effective_weights"),
  leaf = c(model = "conjugate_prior"),
  leaf_inputs = c(leading = "has_leading_column"),
  imputation = c(donors = "donor_count"),
  chains = c(tuned_keep = "tuned_max_keep"),
  tree_set = c(
    links = "node_indices",
    numbers = "split_parameters",
    groups = "level_masks",
    models = "node_models",
    log_q = "log_evidence",
    log_base = "log_base_weight"
  ),
  family = c(
    algebra = "family_name",
    waiting = "is_event_time",
    steps = "grid_indices",
    atoms = "point_masses"
  ),
  response = c(
    entry = "has_entry_times",
    surv = "is_surv",
    named = "has_names",
    parameter = "is_parameter",
    follow_up = "max_follow_up"
  ),
  support = c(atoms = "point_masses", steps = "support_points", stray = "unseen_value_probability"),
  recipe = c(
    needs = "predictor_columns",
    splittable = "split_variable_count",
    arguments = "column_prototypes"
  ),
  features = c(levels = "level_counts", marks = "indicator_source"),
  column = c(
    parts = "column_names",
    zone = "time_zone",
    fill = "fill_value",
    marked = "has_missing_indicator",
    learnt = "has_missing_level",
    pooled = "pooled_levels",
    size = "level_count"
  ),
  mixtures = c(
    shape = "component_type",
    stepped = "is_discrete",
    atom_values = "point_mass_values",
    atom_masses = "point_mass_probabilities",
    atom_ends = "point_mass_ends"
  ),
  state = c(origin = "prior_fields", flexible = "is_resizable"),
  view = c(
    lack = "misspecification_variance_ratio",
    kept = "selected_outcomes",
    known = "conditioning_values"
  )
)

legacy_response_types <- c(
  numbers = "continuous",
  classes = "categorical",
  trials = "binomial",
  waits = "event_time"
)

# Replaces the strings in `values` that are names of `replacements`.
replace_strings <- function(values, replacements) {
  is_replaced <- values %in% names(replacements)
  values[is_replaced] <- unname(replacements[values[is_replaced]])
  values
}

# `kind` names an element of `legacy_keys`. NULL stays NULL.
rename_keys <- function(x, kind) {
  if (length(x) > 0) {
    names(x) <- replace_strings(names(x), legacy_keys[[kind]])
  }
  x
}

# Replaces `x[[key]]` by `migrate(x[[key]], ...)`, unless it is absent or NULL.
migrate_field <- function(x, key, migrate, ...) {
  if (!is.null(x[[key]])) {
    x[[key]] <- migrate(x[[key]], ...)
  }
  x
}

is_legacy_format <- function(format) is_number(format) && format %in% 1:2

# Formats 1 and 2 store the checksum under the key "seal". Returns `x` without it.
verify_legacy_checksum <- function(x) {
  is_valid <- is.list(x) &&
    identical(x[["seal"]], compute_checksum_cpp(x, exact = FALSE, excluded_key = "seal"))
  if (!is_valid) {
    abort_damaged_object()
  }
  x[["seal"]] <- NULL
  x
}

# Saved objects ------------------------------------------------------------------------------------

# Returns the model of a fit whose format is 1 or 2.
migrate_fit <- function(fit) migrate_model(fit[["core"]], fit[["format"]])

migrate_model <- function(model, format) {
  model <- rename_keys(verify_legacy_checksum(model), "model")
  for (key in c("rows", "leaf", "leaf_inputs", "imputation", "chains")) {
    model <- migrate_field(model, key, rename_keys, key)
  }
  if (length(model$outlier_rows) > 0) {
    model$rows$is_outlier <- seq_len(nrow(model$x)) %in% model$outlier_rows
  }
  model$outlier_rows <- NULL
  model$leaf$type <- replace_strings(model$leaf$type, legacy_response_types)
  model$response <- migrate_response(model$response)
  model$recipe <- migrate_recipe(model$recipe, format)
  model <- migrate_field(model, "family", migrate_family)
  model <- migrate_field(model, "tree_sets", lapply, rename_keys, "tree_set")
  if (format == 1) {
    model$imputation <- list(donor_count = 25L, bandwidth = 0)
  }
  if (model$kind == "metaforest") {
    model$held_out <- migrate_field(
      model$held_out,
      "mixtures",
      migrate_mixtures,
      format,
      model[["steps"]]
    )
    model <- migrate_forest(model, format)
  } else if (format == 1) {
    # Format 1 does not winsorise regressors.
    regressor_count <- length(model$leaf_inputs$columns)
    model$leaf_inputs$lower <- rep(-Inf, regressor_count)
    model$leaf_inputs$upper <- rep(Inf, regressor_count)
  }
  add_checksum(model)
}

# Returns the "state" attribute of a conjugate model in the current format.
migrate_state <- function(state) {
  if (!is.list(state) || !is_legacy_format(state[["format"]])) {
    return(state)
  }
  state <- rename_keys(verify_legacy_checksum(state), "state")
  state$type <- replace_strings(state$type, legacy_response_types)
  state <- migrate_field(state, "response", migrate_response)
  state <- migrate_field(state, "recipe", migrate_recipe, state$format)
  state$format <- format_version
  add_checksum(state)
}

# An unclassed posterior path has no format number. Its prior is migrated by migrate_state().
migrate_path <- function(path) {
  if (is.null(path[["seal"]])) path else add_checksum(verify_legacy_checksum(path))
}

# Returns the "sources" attribute of a predictive vector in the current format.
migrate_predictive_sources <- function(pred) {
  format <- attr(pred, "format")
  if (!is_legacy_format(format)) {
    return(attr(pred, "sources"))
  }
  lapply(attr(pred, "sources"), function(source) {
    model <- if (!is.null(source[["core"]])) migrate_model(source[["core"]], format)
    list(model = model, view = migrate_view(source$view, format))
  })
}

# Returns the "response" attribute of a predictive vector in the current format.
migrate_predictive_response <- function(pred) {
  response <- attr(pred, "response")
  if (is_legacy_format(attr(pred, "format"))) migrate_response(response) else response
}

# In format 1, each element of an as_distribution() vector stores its own predictive. NULL for an
# element of a later format.
get_legacy_element_predictive <- function(element) element[["pred"]]

# The encoding stored in a partykit tree has no format number.
migrate_party_encoding <- function(encoding) {
  if (!"needs" %in% names(encoding$recipe)) {
    return(encoding)
  }
  migrate_field(encoding, "recipe", migrate_recipe, 2L)
}

# Components of saved objects ----------------------------------------------------------------------

migrate_view <- function(view, format) {
  view <- rename_keys(verify_legacy_checksum(view), "view")
  view$kind <- replace_strings(view$kind, c(model = "conjugate"))
  view$response <- migrate_response(view$response)
  view <- migrate_field(view, "family", migrate_family)
  view <- migrate_field(view, "mixtures", migrate_mixtures, format, view)
  if (format == 1) {
    view$transform <- c("none", "log", "log10", "log1p", "sqrt")[view$transform + 1]
    view$trials <- if (view$trials > 0) as.double(view$trials)
    view[c("steps", "stray")] <- NULL
  }
  add_checksum(view)
}

# Formats 1 and 2 give no probability to a value outside the support, and record no spacing.
migrate_support <- function(support) {
  support <- utils::modifyList(unbounded_support, as.list(rename_keys(support, "support")))
  support[c("lower_limit", "upper_limit")] <- c(Inf, -Inf)
  support
}

migrate_response <- function(response) {
  response <- rename_keys(unclass(response), "response")
  response$type <- replace_strings(response$type, legacy_response_types)
  as_response(migrate_field(response, "support", migrate_support))
}

migrate_family <- function(family) {
  family <- rename_keys(family, "family")
  family$family_name <- replace_strings(family$family_name, c(ranked = "ordinal"))
  family <- migrate_field(family, "support", migrate_support)
  migrate_field(family, "continuous", migrate_family)
}

# Format 1 numbers the component types. It stores the mixtures of a discrete response as continuous
# ones, to be discretised on the `steps` of `legacy_support`.
migrate_mixtures <- function(mixtures, format, legacy_support) {
  mixtures <- rename_keys(mixtures, "mixtures")
  if (format == 2) {
    mixtures$component_type <- replace_strings(mixtures$component_type, c(classes = "categorical"))
    return(mixtures)
  }
  component_types <- c("student", "categorical", "negative_binomial", "beta_binomial", "lomax")
  mixtures$component_type <- component_types[mixtures$component_type + 1]
  if (is.null(legacy_support[["steps"]])) {
    return(mixtures)
  }
  discretize_mixtures_cpp(mixtures, legacy_support[["steps"]], legacy_support[["stray"]])
}

migrate_recipe <- function(recipe, format) {
  recipe <- rename_keys(recipe, "recipe")
  recipe <- migrate_field(recipe, "features", rename_keys, "features")
  recipe <- migrate_field(recipe, "columns", lapply, rename_keys, "column")
  recipe <- migrate_field(recipe, "frozen_response", migrate_expression)
  recipe <- migrate_field(recipe, "variables", lapply, migrate_expression)
  recipe <- migrate_field(recipe, "offsets", lapply, migrate_expression)
  if (format == 1) rebind_saved_functions(recipe) else recipe
}

# Rewrites calls to the internal function that format 2 writes into Surv() terms.
migrate_expression <- function(expr) {
  if (!is.call(expr)) {
    return(expr)
  }
  if (identical(expr, call(":::", quote(metatrees), quote(read_status)))) {
    return(call(":::", quote(metatrees), quote(decode_event_status)))
  }
  for (i in seq_along(expr)) {
    if (is.call(expr[[i]])) {
      expr[[i]] <- migrate_expression(expr[[i]])
    }
  }
  expr
}

# Format 1 stores copies of package functions in a recipe's environments. This replaces each copy,
# in place, by a binding to the installed function.
rebind_saved_functions <- function(recipe) {
  max_depth <- 8 # As in capture_objects().
  rebind_functions <- function(env, depth) {
    if (!is.environment(env) || identical(env, topenv(env)) || depth > max_depth) {
      return()
    }
    for (name in Filter(function(name) !bindingIsActive(name, env), names(env))) {
      value <- env[[name]]
      is_rebound <- bind_package_function(name, value, env)
      if (!is_rebound && is.function(value) && !identical(environment(value), env)) {
        rebind_functions(environment(value), depth + 1)
      }
    }
  }
  rebind_functions(recipe$env, 0)
  rebind_functions(recipe$response_env, 0)
  recipe
}
