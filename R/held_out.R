#' A forest's out-of-fold predictions
#'
#' Each row is predicted by base learners that were fitted without it: without its whole group if
#' the fit has `groups`, and on earlier rows only if it has a `time`. The final forest has more
#' trees and more rows, so it is usually a little better. The few parameters of the stacking and the
#' calibration are fitted to these predictions. With eight or more outcomes, each distribution is
#' stored as one multivariate t with the same mean and covariance.
#'
#' @param fit A fit from [metaforest()].
#' @param groups For a fit with groups: `"new"` predicts each row without its group, and `"seen"`
#'   from the other rows of its group too.
#' @returns [predictive()] distributions for the training rows, or for a random 2,000 of them, in
#'   the order of the data. They include their responses, for [assess()]. The attribute `"rows"` has
#'   each one's row number in the data, and `"weights"` its weight; both follow subsetting,
#'   reordering and `c()`. Identical rows that are independent observations may share a prediction,
#'   and count once towards the 2,000. Copies of one observation are represented by the first of
#'   them. A row of a frequency table appears in several parts, which divide its weight.
#' @examples
#' fit <- metaforest(dist ~ speed, cars, seed = 1)
#' pred <- held_out(fit)
#' colMeans(assess(pred, level = 0.9))
#' head(data.frame(cars[attr(pred, "rows"), ], pred))
#' @export
held_out <- function(fit, groups = c("new", "seen")) {
  check_class(fit, "metaforest", "a fit from `metaforest()`")
  model <- get_model(fit)
  if (check_choice(groups) == "seen") {
    model <- select_conditional_forest(model)
  }
  stored <- model$held_out
  elements <- expand_held_out_rows(model)
  input_row_count <- nrow(model$x) + length(model$omitted_rows)
  elements$rows <- setdiff(seq_len(input_row_count), model$omitted_rows)[elements$rows]
  elements <- vctrs::vec_slice(elements, order(elements$rows))
  view <- list(
    kind = "stored",
    mixtures = stored$mixtures,
    rows = elements$mixture_indices,
    observed = model$rows$y[stored$rows[elements$mixture_indices], , drop = FALSE],
    held_out = list(
      elements = elements[c("rows", "weights", "counts")],
      input_row_count = input_row_count,
      predictor_hashes = if (nrow(elements) == input_row_count) {
        unlist(apply(model$x, 2, hash_partition, simplify = FALSE))
      }
    )
  )
  new_predictive(view, nrow(elements), model$response)
}

# A stored prediction may stand for several identical rows of the data, which each become an
# element. Returns the elements' `mixture_indices`, their `rows` among the model's, their `weights`,
# and the `counts` of independent observations that they represent.
expand_held_out_rows <- function(model) {
  stored <- model$held_out
  weights <- as.double(stored$weights)
  distinct <- summarise_identical_rows(model)
  ids <- distinct$row_ids[stored$rows]
  counts <- pmax(round(weights / distinct$observation_weights[ids]), 1)
  multiplicities <- tabulate(distinct$row_ids)
  stored_counts <- stats::ave(counts, ids, FUN = sum)
  is_expanded <- distinct$observation_counts[ids] == multiplicities[ids] &
    stored_counts <= multiplicities[ids]
  element_counts <- ifelse(is_expanded, counts, 1)
  indices <- rep(seq_along(ids), element_counts)
  # Not every prediction is stored, so the identical rows are assigned in a random order.
  shuffled_rows <- draw_permutation_cpp(nrow(model$x), 0)
  rows_by_id <- shuffled_rows[order(distinct$row_ids[shuffled_rows])]
  positions <- cumsum(c(0, multiplicities))[ids[indices]] + number_within_groups(ids[indices])
  vctrs::data_frame(
    mixture_indices = indices,
    rows = as.integer(ifelse(is_expanded[indices], rows_by_id[positions], stored$rows[indices])),
    weights = (weights / element_counts)[indices],
    counts = (counts / element_counts)[indices]
  )
}

# Equal for two vectors if they divide their positions into the same groups.
hash_partition <- function(values) rlang::hash(as.vector(vctrs::vec_group_id(values)))

# A data frame with the `rows`, `weights` and `counts` of each element of `pred`. An element that is
# not from held_out() has no row, and is one observation of weight 1.
get_held_out_elements <- function(pred) {
  keys <- vctrs::field(pred, "key")
  elements <- list(rows = NA_integer_, weights = 1, counts = 1)
  elements <- vctrs::vec_rep(vctrs::new_data_frame(elements), length(keys))
  sources <- attr(pred, "sources")
  for (key in intersect(names(sources), keys)) {
    stored <- sources[[key]]$view[["held_out"]]$elements
    if (!is.null(stored)) {
      positions <- which(keys == key)
      values <- vctrs::vec_slice(stored, vctrs::field(pred, "row")[positions])
      elements <- vctrs::vec_assign(elements, positions, values)
    }
  }
  elements
}

# The `held_out` field of each source of `pred` that has one.
list_held_out_views <- function(pred) {
  views <- lapply(attr(pred, "sources"), function(source) source$view[["held_out"]])
  views[lengths(views) > 0]
}

# Derives the attributes "rows" and "weights" from the elements, so that they cannot become stale.
update_held_out_attributes <- function(pred) {
  elements <- if (length(list_held_out_views(pred)) > 0) get_held_out_elements(pred)
  attr(pred, "rows") <- elements$rows
  attr(pred, "weights") <- elements$weights
  pred
}

# The weight of each element of `pred` in a mean score.
get_score_weights <- function(pred) get_held_out_elements(pred)$weights

# The effective number of independent observations behind a mean score of `pred`.
count_effective_observations <- function(pred) {
  elements <- get_held_out_elements(pred)
  compute_effective_sample_size(elements$weights, elements$counts)
}

# Quantiles of `values`, which belong to the elements of `pred`, as if the rows were expanded.
compute_observed_quantiles <- function(values, pred, probabilities) {
  elements <- get_held_out_elements(pred)
  if (all(elements$weights == 1)) {
    return(stats::quantile(values, probabilities, names = FALSE))
  }
  sorted <- order(values)
  cumulative <- cumsum(proportions(elements$weights[sorted]))
  values[sorted][1 + findInterval(probabilities, cumulative[-length(values)], left.open = TRUE)]
}
