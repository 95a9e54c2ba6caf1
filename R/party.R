#' Convert to a partykit tree
#'
#' Converts the [maximum a posteriori tree][map_tree] to the form that partykit and ggparty print
#' and draw. Its predictions are the sample means or class frequencies of each leaf's rows; each
#' leaf's `info` describes the meta-tree's leaf model. Its variables are the fit's features, such as
#' `scale(x)` or `wt:hp`, and `predict()` computes them from new data. Missing values are replaced
#' by the values that were imputed in training.
#'
#' @param obj A fit from [metatree()].
#' @param ... Unused.
#' @returns A `constparty`.
#' @name as.party.metatree
#' @examplesIf rlang::is_installed("partykit")
#' partykit::as.party(metatree(Species ~ ., iris, seed = 1))
#' @exportS3Method partykit::as.party
as.party.metatree <- function(obj, ...) {
  check_no_dots(...)
  model <- get_model(obj, arg = "obj")
  data <- make_party_data(model, model$x)
  root <- make_party_node(1L, map_tree(obj)$nodes, data)
  fitted <- vctrs::data_frame(
    `(fitted)` = partykit::fitted_node(root, data),
    `(weights)` = model$rows$weights %||% 1,
    `(response)` = as_party_response(model$response, model$rows$y)
  )
  # partykit keeps the terms when it prunes or subsets a tree, so the encoding is stored on them.
  terms <- structure(stats::terms(formula(obj)), encoding = model["recipe"])
  party <- partykit::as.constparty(partykit::party(root, data, fitted, terms))
  structure(party, class = c("metatree_party", class(party)))
}

#' @export
predict.metatree_party <- function(object, newdata = NULL, ...) {
  encoding <- migrate_party_encoding(attr(object$terms, "encoding"))
  if (!is.null(newdata) && !identical(newdata, object$data)) {
    input_table <- as_input_table(newdata, "newdata")
    newdata <- make_party_data(encoding, encode_rows(encoding, input_table, training = TRUE)$x)
    row.names(newdata) <- row.names(input_table)
  }
  predict(structure(object, class = class(object)[-1]), newdata, ...)
}

# Converts the subtree below row `index` of the map_tree() table `nodes`.
make_party_node <- function(index, nodes, data) {
  if (nodes$leaf[index]) {
    return(partykit::partynode(index, info = nodes$model[index]))
  }
  column_index <- match(nodes$feature[index], names(data))
  column <- data[[column_index]]
  split <- if (is.factor(column)) {
    is_left <- levels(column) %in% nodes$left_levels[[index]]
    partykit::partysplit(column_index, index = ifelse(is_left, 1L, 2L))
  } else {
    threshold <- if (is.logical(column)) 0.5 else nodes$threshold[index]
    partykit::partysplit(column_index, breaks = threshold, right = FALSE)
  }
  children <- lapply(which(nodes$parent == index), make_party_node, nodes, data)
  partykit::partynode(index, split, children)
}

# The encoded matrix `x` as a data frame with one numeric, logical or factor column per feature.
make_party_data <- function(model, x) {
  feature_names <- model$recipe$features$name
  columns <- lapply(seq_along(feature_names), function(j) {
    levels <- get_feature_levels(model, j)
    if (is.null(levels)) {
      return(x[, j])
    }
    restore_logical(structure(as.integer(x[, j]), levels = levels, class = "factor"))
  })
  vctrs::new_data_frame(rlang::set_names(columns, feature_names), n = nrow(x))
}
