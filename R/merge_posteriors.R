#' Merge the posteriors of separate shards of data
#'
#' Gives the posterior of one model updated with every shard. The shards' common prior, and any
#' updates before they diverged, count once. A merged posterior can therefore be distributed again,
#' updated on new shards and merged again.
#'
#' The shards must have the same response, terms and levels. Times stored as `difftime` are
#' converted to the first shard's units. Data-dependent terms, such as `scale(x)` or `poly(x, 2)`,
#' agree only if they were fixed by an update that the shards share.
#'
#' @param ... Conjugate models that descend from one prior, or one list of them.
#' @returns A conjugate model of the same class.
#' @family conjugate models
#' @examples
#' last_year <- update_posterior(beta_bernoulli(1, 1), rep(c(TRUE, FALSE), 50))
#' north <- update_posterior(last_year, rep(TRUE, 10))
#' south <- update_posterior(last_year, rep(TRUE, 10))
#' merge_posteriors(north, south)
#' @export
merge_posteriors <- function(...) {
  shards <- rlang::list2(...)
  if (length(shards) == 1 && !is.object(shards[[1]])) {
    shards <- shards[[1]]
  }
  if (length(shards) == 0) {
    abort_metatrees("There is nothing to merge.", i = "Supply one or more posteriors.")
  }
  shards <- lapply(unname(shards), check_conjugate_model, "...")
  has_response <- vapply(shards, function(shard) !is.null(get_state(shard)$response), TRUE)
  model <- shards[[which.max(has_response)]]
  histories <- Map(get_compatible_history, shards, seq_along(shards), list(model))
  entries <- deduplicate_history_entries(histories)
  if (length(entries) == 0) {
    return(model)
  }
  total <- merge_history_entries(model, lapply(entries, `[[<-`, "rows", NULL))
  set_history(set_statistics(model, total$statistics, total$n), compact_history(model, entries))
}

# Checks that `shard` is compatible with `model`, and returns its history in the units of `model`.
get_compatible_history <- function(shard, shard_index, model) {
  state <- get_state(model)
  if (is.null(get_state(shard)$response) && !is.null(state$response)) {
    shard <- if (identical(class(shard), class(model))) {
      freeze_model_spec(shard, state$response, state$recipe)
    }
  }
  shard_signature <- get_merge_signature(get_state(shard))
  model_signature <- get_merge_signature(state)
  is_different <- !mapply(
    function(a, b) is.null(a) || is.null(b) || identical(a, b),
    shard_signature,
    model_signature
  )
  if (is.null(shard) || any(is_different)) {
    abort_metatrees(
      "Posterior {shard_index} does not share the first one's \\
      {c(names(which(is_different)), 'prior')[1]}.",
      i = "Update one prior by one formula on every shard. Use the same factor levels \\
      in all shards, and compute terms such as {.fn poly} or {.fn scale} before sharding.",
      i = if (rlang::is_call(state$recipe$response, "Surv")) {
        "Write a status that is coded 1 and 2 as a condition, such as {.code status == 2}."
      }
    )
  }
  unit_factors <- compute_unit_factors(get_state(shard), state)
  if (all(unit_factors == 1)) {
    return(get_history(shard))
  }
  lapply(get_history(shard), function(entry) {
    entry$statistics <- rescale_statistics_cpp(
      get_prior_spec(model),
      entry$statistics,
      unit_factors
    )
    if (!is.null(entry$rows)) {
      input_columns <- seq_len(ncol(entry$rows$inputs))
      entry$rows$inputs <- sweep(entry$rows$inputs, 2, unit_factors[input_columns], `*`)
      entry$rows$y <- sweep(entry$rows$y, 2, unit_factors[-input_columns], `*`)
    }
    entry
  })
}

# The properties that must be identical in all shards; NULL matches any value. Their names appear in
# the error message.
get_merge_signature <- function(state) {
  recipe <- state$recipe
  response <- recipe$frozen_response %||% recipe$response
  if (rlang::is_call(response, "Surv")) {
    response[] <- lapply(response, function(argument) {
      if (has_units(argument)) argument[[2]] else argument
    })
  }
  is_untransformed <- is.null(response) ||
    rlang::is_call(response, c("cbind", "Surv")) ||
    is.symbol(response)
  get_constants <- function(env) {
    if (!identical(env, globalenv())) Filter(Negate(is.function), as.list(env, sorted = TRUE))
  }
  # Units can be converted only where the statistics are linear in them.
  transformed_columns <- all.vars(as.call(c(
    quote(c),
    Filter(is.call, recipe$variables),
    recipe$offsets,
    if (!is_untransformed) response,
    if (rlang::is_call(response, c("cbind", "Surv"))) Filter(is.call, as.list(response))
  )))
  list(
    family = state$title,
    response = response,
    `scale of the response` = is_untransformed,
    terms = if (!is.null(recipe)) list(recipe$variables, recipe$offsets, recipe$coefficients),
    constants = if (!is.null(recipe)) {
      as.list(unlist(lapply(list(recipe$env, recipe$response_env), get_constants)))
    },
    levels = list(
      state$response$levels,
      unlist(lapply(recipe$columns, `[`, c("kind", "levels", "contrasts")))
    ),
    contrasts = if (!is.null(unlist(lapply(recipe$columns, `[[`, "levels")))) {
      unname(recipe$contrasts)
    },
    `units or levels inside a term` = if (!is.null(recipe$column_prototypes)) {
      recipe$column_prototypes[intersect(transformed_columns, names(recipe$column_prototypes))]
    },
    prior = state$prior_fields
  )
}

# The factors that convert each input, and then each outcome, from the units of state `from` to
# those of state `to`.
compute_unit_factors <- function(from, to) {
  compute_ratio <- function(from, to) {
    if (is.null(from) || is.null(to)) 1 else as.double(as.difftime(1, units = from), units = to)
  }
  get_response_units <- function(state) {
    response <- state$recipe$frozen_response
    has_time_units <- rlang::is_call(response, "Surv") && has_units(response$time)
    if (has_time_units) response$time$units else state$response$units
  }
  outcome_factors <- rep(
    compute_ratio(get_response_units(from), get_response_units(to)),
    max(1, length(to$response$outcomes))
  )
  input_factors <- rep(1, max(1, length(to$recipe$coefficients)))
  variable_factors <- unlist(Map(
    function(from_column, to_column) compute_ratio(from_column$units, to_column$units),
    from$recipe$columns,
    to$recipe$columns
  ))
  if (any(variable_factors != 1)) {
    missing_values <- as.list(rep(NA, length(variable_factors)))
    term_indices <- attr(
      make_design_matrix(to$recipe, missing_values, 1L, is_training = FALSE),
      "assign"
    )
    term_factors <- apply(attr(to$recipe$terms, "factors") > 0, 2, function(is_used) {
      prod(variable_factors[is_used])
    })
    input_factors <- c(1, term_factors)[term_indices + 1]
  }
  unname(c(input_factors, outcome_factors))
}

# Whether a time in Surv() is a difftime whose units were inserted by freeze_surv().
has_units <- function(expr) rlang::is_call(expr, "as.double") && !is.null(expr$units)

# The entries of all `histories`, with each update once. Equal final entries are an exception: each
# shard is assumed to have observed those rows separately, so they get distinct IDs.
deduplicate_history_entries <- function(histories) {
  entries <- unlist(histories, recursive = FALSE)
  ids <- lapply(entries, `[[`, "ids")
  final_indices <- cumsum(lengths(histories))[lengths(histories) > 0]
  earlier_ids <- unlist(ids[-final_indices])
  for (i in final_indices[duplicated(ids[final_indices])]) {
    if (!any(ids[[i]] %in% earlier_ids)) {
      ids[[i]] <- compute_id(generate_unique_stamp())
      entries[[i]]$ids <- ids[[i]]
    }
  }
  # An update is assigned to the largest entry that contains it. In every other entry, either all
  # updates or none must then be duplicates.
  size_order <- order(-lengths(ids))
  entry_indices <- rep(size_order, lengths(ids)[size_order])
  duplicate_counts <- tabulate(entry_indices[duplicated(unlist(ids[size_order]))], length(ids))
  if (any(duplicate_counts > 0 & duplicate_counts < lengths(ids))) {
    abort_metatrees(
      "The posteriors share some updates, but diverged too long ago to separate their statistics.",
      i = "Update each shard in fewer, larger batches, or start the shards from a new prior \\
      that has the shared posterior's hyperparameters."
    )
  }
  entries[duplicate_counts == 0]
}
