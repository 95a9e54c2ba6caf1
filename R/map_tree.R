#' The most probable tree
#'
#' Finds the maximum a posteriori (MAP) pruned tree, with its probability summed over every
#' structure that contains it. Two splits are equivalent if they use the same feature and partition
#' the training rows identically. The trees that the chains visited are ranked by their exact prior
#' times evidence, so a split that appears in one draw by chance is not selected. If the best tree
#' has a probability below 1%, the search is restricted to trees whose root splits on the most
#' probable feature.
#'
#' With many rows or features no single tree is probable, so each split also reports the posterior
#' probability of a split on that feature at that node. A tree contributes if its path to the node
#' uses the same features, at any thresholds. If the chains have not converged, the splits that are
#' common to all of them are marked.
#'
#' A printed regression is centred on its leaf's rows. It has only the terms and digits needed to be
#' accurate to 1% of the leaf's noise scale at each of those rows.
#'
#' @param fit A fit from [metatree()].
#' @param x A result of `map_tree()`.
#' @param max_leaves The maximum number of leaves to print. The smallest subtrees of a larger tree
#'   are collapsed.
#' @param ... Unused.
#' @returns A list of class `map_tree`, which prints as rules and has an
#'   [autoplot()][autoplot.map_tree] method.
#'   * `probability`: the tree's posterior probability.
#'   * `exact`: `FALSE` if the search reached its limit of two million steps and returned the best
#'     tree so far.
#'   * `typical`: `TRUE` if the mode was replaced by a tree with the most probable root feature.
#'   * `chains` and `disagree`: the number of chains, and whether R-hat is above 1.1.
#'   * `nodes`: a data frame in preorder, with each `node`, its `parent` and `depth`, the `rule`
#'     that leads to it, its size `n`, whether it is a `leaf`, and `split_prob`, the probability
#'     that it splits given the splits above. A split has its `feature` and either a `threshold` or
#'     the `left_levels`; a leaf has its `model` as text. From the whole posterior, a split also has
#'     its `probability`; the central 90% interval of its threshold, as `threshold_lower`,
#'     `threshold_upper` and as text in `threshold_range`; the number of `chains` that give it at
#'     least half that probability; and the most probable other feature, as `rival` and
#'     `rival_probability`.
#'   * `coefficients`: for continuous responses, each leaf's posterior means in the data's units.
#'   * `distributions`: the [predictive()] distribution of each node's leaf model, at the mean of
#'     its rows.
#' @examples
#' tree <- map_tree(metatree(Species ~ ., iris, seed = 1))
#' tree
#' tree$nodes[c("rule", "n", "feature", "probability")]
#' @export
map_tree <- function(fit) {
  model <- get_model(fit, "metatree", "fit")
  runtime_options <- make_runtime_options("Finding the MAP tree")
  search <- find_map_tree_cpp(model, has_chains(model), runtime_options)
  split_posteriors <- compute_split_probabilities_cpp(model, search$tree, runtime_options)
  nodes <- list_nodes(model, search$tree, search$tree$roots + 1L, seq_len(nrow(model$x)))
  nodes <- lapply(nodes, function(node) {
    c(node, summarise_split(model, node, split_posteriors[[node$index]]))
  })
  leaf_models <- describe_nodes(model, lapply(nodes, `[[`, "rows"))
  node_table <- make_node_table(model, search$tree, nodes, leaf_models$text)
  support <- model$response$support
  structure(
    list(
      nodes = node_table,
      probability = search$probability,
      exact = search$exact,
      typical = search$typical,
      coefficients = leaf_models$coefficients[node_table$leaf],
      distributions = leaf_models$predictive,
      response = model$response$label,
      chains = if (has_chains(model)) length(model$tree_sets),
      disagree = has_chains(model) && has_unconverged_chains(model),
      bounded = any(is.finite(c(support$lower, support$upper, model$response$outcome_bounds)))
    ),
    class = "map_tree"
  )
}

# The subtree at node `index` in preorder. Each node has its training `rows`, and the `rule` that
# leads to it.
list_nodes <- function(model, tree, index, rows, depth = 0L, rule = "all rows") {
  node <- list(index = index, rows = rows, depth = depth, rule = rule)
  split <- read_split(model, tree, index)
  if (is.null(split)) {
    return(list(node))
  }
  values <- model$x[rows, split$feature]
  is_left <- is_routed_left(split, values)
  rules <- format_split_rules(model, split, values, is_left)
  node$feature <- split$feature
  node$left_levels <- split$left_levels
  node$threshold <- if (is.null(split$left_levels)) split$threshold
  c(
    list(node),
    list_nodes(model, tree, split$children[1], rows[is_left], depth + 1L, rules[1]),
    list_nodes(model, tree, split$children[2], rows[!is_left], depth + 1L, rules[2])
  )
}

# The columns of the node table that summarise the whole posterior at a node.
summarise_split <- function(model, node, split_posterior) {
  if (is.null(node[["feature"]])) {
    return(list())
  }
  columns <- list(probability = min(split_posterior$by_feature[node$feature], 1))
  if (has_chains(model)) {
    columns$chains <- sum(split_posterior$by_tree_set >= columns$probability / 2)
  }
  other_probabilities <- replace(split_posterior$by_feature, node$feature, 0)
  if (max(other_probabilities) > 0) {
    columns$rival <- model$recipe$features$name[which.max(other_probabilities)]
    columns$rival_probability <- max(other_probabilities)
  }
  if (!is.null(node[["threshold"]])) {
    limits <- c(split_posterior$lower, split_posterior$upper)
    columns$threshold_lower <- limits[1]
    columns$threshold_upper <- limits[2]
    columns$threshold_range <- format_threshold_range(model, node$feature, limits)
  }
  columns
}

# The `nodes` data frame of map_tree().
make_node_table <- function(model, tree, nodes, model_text) {
  get_column <- function(name, default) {
    vapply(nodes, function(node) node[[name]] %||% default, default)
  }
  depths <- get_column("depth", 0L)
  features <- get_column("feature", NA_integer_)
  # In preorder, a node's parent is the last preceding node that is one level higher.
  find_parent <- function(i) {
    if (i == 1) NA_integer_ else max(which(depths[seq_len(i)] == depths[i] - 1))
  }
  sum_weights <- function(node) sum(model$rows$weights[node$rows] %||% length(node$rows))
  vctrs::data_frame(
    node = seq_along(nodes),
    parent = vapply(seq_along(nodes), find_parent, 1L),
    depth = depths,
    rule = get_column("rule", ""),
    n = vapply(nodes, sum_weights, 1),
    leaf = is.na(features),
    split_prob = read_nodes_cpp(tree, get_column("index", 0L))$split_prob,
    feature = model$recipe$features$name[features],
    threshold = get_column("threshold", NA_real_),
    left_levels = lapply(nodes, `[[`, "left_levels"),
    model = replace(model_text, !is.na(features), NA),
    probability = get_column("probability", NA_real_),
    threshold_lower = get_column("threshold_lower", NA_real_),
    threshold_upper = get_column("threshold_upper", NA_real_),
    threshold_range = get_column("threshold_range", NA_character_),
    chains = get_column("chains", NA_integer_),
    rival = get_column("rival", NA_character_),
    rival_probability = get_column("rival_probability", NA_real_)
  )
}
