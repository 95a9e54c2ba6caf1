#' Predictive distributions of totals
#'
#' `sum()` gives the distribution of the total of predictive distributions, and `aggregate()` that
#' of a weighted total for each group. The result is a [predictive()] vector, so it has all the
#' [methods][predictive-verbs], [hd_region()], [assess()] and plots. `sum()` also works inside
#' `dplyr::summarise()`. For two classes the total is the count of the second.
#'
#' The rows of one fit are dependent, as [simulate()][simulate.metatrees_fit] describes, even if
#' they come from separate calls of `predictive()`. Different fits are independent. Each element is
#' a separate observation, so `sum(rep(pred, 2))` is the total of two rows with the same predictors,
#' and is narrower than `2 * pred`. A total of totals is the total of all their rows.
#'
#' @section Accuracy:
#' A total is a mixture fitted to 4,096 joint draws, or as few as 1,024 for many thousands of rows.
#' The draws have a fixed seed, and leave R's generator alone. The mean and the bounds are exact.
#' The standard deviation has a Monte Carlo error of about 1% to 2%, more for heavy tails, and
#' quantiles beyond 0.001 and 0.999 are extrapolated. A value that recurs, such as a total of zero,
#' is a point mass, and a total of whole numbers is a whole number.
#'
#' @param ... For `sum()`, predictive distributions of one numeric outcome or two classes, other
#'   than [held_out()] predictions. Otherwise unused.
#' @param x Such distributions.
#' @param by The groups: a vector with a value for each element, or a list or data frame of several.
#'   `NULL` gives one total. Missing values form a group.
#' @param weights Numbers that multiply the elements: one for all, or one for each. Negative weights
#'   give differences, and `1 / n` an average.
#' @param na.rm Whether to omit missing elements and weights. Otherwise their total is missing.
#' @returns Predictive distributions. Those of `aggregate()` are named by group, in sorted order.
#'   They have the observed totals, for [assess()], if `newdata` had the response.
#' @name totals
#' @examples
#' fit <- metaforest(breaks ~ wool + tension, warpbreaks, leaf = "poisson", seed = 1)
#' pred <- predictive(fit, warpbreaks)
#' sum(pred)
#' aggregate(pred, by = warpbreaks$tension)
#'
#' # The probability that wool A has more breaks than wool B
#' difference <- aggregate(pred, weights = ifelse(warpbreaks$wool == "A", 1, -1))
#' 1 - cdf(difference, 0)
#' @export
Summary.predictive <- function(..., na.rm = FALSE) {
  generic <- .Generic # nolint: object_usage_linter.
  if (generic != "sum") {
    abort_unsupported_operation(paste0(generic, "()"))
  }
  pred <- combine_summands(list(...))
  compute_totals(pred, rep(1L, length(pred)), 1, rep(1, length(pred)), check_flag(na.rm), "sum()")
}

#' @rdname totals
#' @importFrom stats aggregate
#' @export
aggregate.predictive <- function(x, by = NULL, weights = NULL, ..., na.rm = FALSE) {
  check_no_dots(...)
  check_predictive(x)
  groups <- read_total_groups(by, length(x))
  weights <- read_total_weights(weights, length(x))
  totals <- compute_totals(x, groups$ids, groups$count, weights, check_flag(na.rm), "aggregate()")
  rlang::set_names(totals, groups$names)
}

# Concatenates the arguments of sum(), which may have different types of response.
combine_summands <- function(summands) {
  for (summand in summands) {
    check_predictive(summand, "...")
    get_numeric_shift(get_response(summand), "sum()")
  }
  responses <- lapply(summands, get_response)
  if (length(unique(lapply(responses, `[`, c("type", "levels")))) > 1) {
    is_count <- all(vapply(responses, function(response) has_count_values(response), TRUE))
    summands <- Map(summands, responses, f = function(pred, response) {
      response <- list(type = if (is_count) "counts" else "continuous", label = response$label)
      apply_affine_maps(pred, rep(1, length(pred)), numeric(length(pred)), as_response(response))
    })
  }
  vctrs::vec_c(!!!unname(summands))
}

# Returns each element's group as `ids`, and the `count` and `names` of the groups.
read_total_groups <- function(by, element_count) {
  if (is.null(by)) {
    return(list(ids = rep(1L, element_count), count = 1))
  }
  columns <- if (is.data.frame(by) || rlang::is_bare_list(by)) unname(as.list(by)) else list(by)
  is_valid <- function(column) {
    (is.atomic(column) || inherits(column, "POSIXlt")) && length(column) == element_count
  }
  if (length(columns) == 0 || !all(vapply(columns, is_valid, TRUE))) {
    abort_metatrees(
      "{.arg by} must have a value for each of the {element_count} distribution{?s}, \\
      not {describe_value(by)}.",
      i = "Supply a vector, or a list or data frame of vectors."
    )
  }
  ids <- vctrs::vec_group_id(vctrs::new_data_frame(columns))
  values <- lapply(columns, function(column) column[!duplicated(ids)])
  sorted <- do.call(order, values)
  labels <- lapply(values, function(column) as.character(column[sorted]))
  list(
    ids = match(ids, sorted),
    count = length(sorted),
    names = do.call(paste, c(labels, sep = "."))
  )
}

read_total_weights <- function(weights, element_count) {
  weights <- from_integer64(weights %||% 1)
  is_numeric <- is.numeric(weights) || is.logical(weights)
  if (!is_numeric || !length(weights) %in% c(1, element_count) || any(is.infinite(weights))) {
    abort_metatrees(
      "{.arg weights} must be one finite number, or one for each of the {element_count} \\
      distribution{?s}, not {describe_value(weights)}."
    )
  }
  rep_len(as.double(unclass(weights)), element_count)
}

# `group_ids` assigns each element of `pred` to one of `group_count` totals. `operation` names the
# user's call in error messages.
compute_totals <- function(pred, group_ids, group_count, weights, omits_missing, operation) {
  get_numeric_shift(get_response(pred), operation)
  names(pred) <- NULL
  is_known <- !is.na(pred) & !is.na(weights)
  label <- paste("total of", sub("^total of ", "", get_response(pred)$label))
  response <- make_numeric_response(get_response(pred), label, weights[is_known])
  map_sources(pred, function(source, ...) check_summable_view(source$view, operation))

  is_missing_total <- !omits_missing & tabulate(group_ids[!is_known], group_count) > 0
  is_used <- is_known & weights != 0 & !is_missing_total[group_ids]
  element_counts <- tabulate(group_ids[is_used], group_count)

  # The total of one element is an affine map of it, which is exact.
  single <- which(is_used & element_counts[group_ids] == 1)
  single_totals <- apply_affine_maps(pred[single], weights[single], 0 * single, response)
  summed_groups <- which(element_counts != 1 & !is_missing_total)
  summed <- which(is_used & element_counts[group_ids] > 1)
  summed_totals <- simulate_totals(
    pred[summed],
    match(group_ids[summed], summed_groups),
    length(summed_groups),
    weights[summed],
    response
  )
  positions <- match(seq_len(group_count), c(group_ids[single], summed_groups))
  vctrs::vec_slice(vctrs::vec_c(single_totals, summed_totals), positions)
}

check_summable_view <- function(view, operation) {
  if (!is.null(view[["held_out"]])) {
    abort_metatrees(
      "{.code {operation}} cannot total {.fn held_out} predictions.",
      x = "They come from different folds, and their errors partly cancel.",
      i = "Use {.code predictive(fit, newdata)}."
    )
  }
  is_parameter <- any(view[["term"]] > 0) || NCOL(view$statistics) > 1
  if (is_parameter || (view$kind == "stored" && is.null(view[["terms"]]))) {
    abort_metatrees(
      "{.code {operation}} needs predictions for rows, from {.fn predictive}.",
      i = "For sums of a conjugate model's parameters, use {.fn draw_parameters}."
    )
  }
  if (view$kind != "metaforest" && !all(is.na(view$conditioning_values))) {
    abort_metatrees(
      "{.code {operation}} can total {.fn conditional} distributions only from {.fn metaforest}.",
      i = "Fit the given outcomes as predictors instead."
    )
  }
}

# A total's view has stored mixtures, and the `terms` that they sum, so that totals can be summed
# again. Its `model` has the `sources` of those terms.
simulate_totals <- function(pred, total_ids, total_count, weights, response) {
  expanded <- expand_terms(pred, total_ids, total_count, weights)
  terms <- expanded$terms
  keys <- unique(terms$key)
  sources <- expanded$sources[keys]
  terms$key <- match(terms$key, keys)
  terms <- vctrs::vec_slice(terms, order(terms$total, terms$key, terms$row))
  terms <- list(
    sources = terms$key,
    rows = terms$row,
    weights = terms$weight,
    counts = tabulate(terms$total, total_count),
    keys = keys
  )
  rows_by_source <- split(terms$rows, factor(terms$sources, seq_along(keys)))
  specs <- Map(make_sampler_spec, sources, rows_by_source, number_fits(sources))
  view <- compute_totals_cpp(specs, terms, make_runtime_options("Summing"))
  view$kind <- "stored"
  view$terms <- terms
  if (any(expanded$shifts != 0)) {
    view$affine_maps <- cbind(1, expanded$shifts)
  }
  view$observed <- sum_observations(pred, total_ids, total_count, weights)
  new_predictive(view, total_count, response, list(sources = sources))
}

# Writes each total as a weighted sum of encoded values of rows, plus a constant. Returns `terms`, a
# data frame of `total`, `key`, `row` and `weight`; the `sources` by key; and each total's `shifts`.
expand_terms <- function(pred, total_ids, total_count, weights) {
  sources <- get_sources(pred)
  parts <- map_sources(pred, function(source, rows, positions) {
    view <- verify_checksum(source$view)
    maps <- weights[positions] * get_affine_maps(view, rows)
    terms <- vctrs::data_frame(
      total = total_ids[positions],
      key = vctrs::field(pred, "key")[positions],
      row = rows,
      weight = maps[, 1]
    )
    list(
      terms = if (is.null(view[["terms"]])) terms else substitute_terms(terms, view),
      sources = source$model[["sources"]],
      shifts = sum_by_total(maps[, 2], total_ids[positions], total_count)
    )
  })
  no_terms <- data.frame(total = 0L, key = "", row = 0L, weight = 0)[0, ]
  terms <- vctrs::vec_rbind(no_terms, !!!lapply(parts, `[[`, "terms"))
  list(
    terms = vctrs::vec_slice(terms, terms$weight != 0),
    sources = c(sources, unlist(lapply(parts, `[[`, "sources"), recursive = FALSE)),
    shifts = Reduce(`+`, lapply(parts, `[[`, "shifts"), numeric(total_count))
  )
}

# Replaces each of `terms`, which are totals of `view`, by its own terms.
substitute_terms <- function(terms, view) {
  stored <- view$terms
  totals <- get_predictor_rows(view, terms$row)
  counts <- stored$counts[totals]
  indices <- sequence(counts, from = cumsum(c(1L, stored$counts))[totals])
  vctrs::data_frame(
    total = rep(terms$total, counts),
    key = stored$keys[stored$sources[indices]],
    row = stored$rows[indices],
    weight = rep(terms$weight, counts) * stored$weights[indices]
  )
}

# Numbers the fits that `sources` come from. Sources of one fit must predict the same outcome.
number_fits <- function(sources) {
  views <- lapply(unname(sources), `[[`, "view")
  fit_ids <- vapply(views, FUN.VALUE = "", function(view) {
    view$fit_id %||% compute_checksum_cpp(view[c("family", "statistics")], exact = TRUE)
  })
  outcomes <- vapply(views, function(view) as.integer(view$selected_outcomes %||% 0L), 1L)
  if (any(outcomes != outcomes[match(fit_ids, fit_ids)])) {
    abort_metatrees(
      "Different outcomes of one fit cannot be totalled together.",
      i = "Fit their sum, or add them in the draws of {.code simulate(fit, newdata = )}."
    )
  }
  match(fit_ids, unique(fit_ids))
}

sum_by_total <- function(values, total_ids, total_count) {
  vapply(split(values, factor(total_ids, seq_len(total_count))), sum, 1, USE.NAMES = FALSE)
}

# The `observed` field of the totals: a matrix, or else that of the first source without one.
sum_observations <- function(pred, total_ids, total_count, weights) {
  if (!has_observed_response(pred)) {
    observed <- map_sources(pred, function(source, ...) source$view$observed)
    return(Find(Negate(is.matrix), observed))
  }
  values <- as_numeric_observations(get_response(pred), get_observed_response(pred))
  cbind(sum_by_total(weights * values, total_ids, total_count))
}
