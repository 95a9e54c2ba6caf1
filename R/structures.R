#' Supply tree structures
#'
#' Given a list of `structures`, [metatree()] computes their posterior weights exactly instead of
#' sampling. They have equal prior probability, and the prunings of each are summed as usual. A
#' structure is a `tree_split()`, an rpart fit, or a ranger fit, which gives one for each of its
#' trees.
#'
#' Structures that were grown on the same rows depend on the response, so their weights and
#' intervals are overconfident. To avoid that, grow them on other rows.
#'
#' @param feature The name of a predictor.
#' @param at For a number or a date, the threshold: values below it go left. For a factor or a
#'   logical, the levels that go left.
#' @param left,right A further `tree_split()`, or `NULL` for a leaf.
#' @returns A list of class `tree_split`.
#' @seealso [structure_weights()]
#' @examples
#' two_splits <- tree_split("wt", 3, right = tree_split("hp", 180))
#' fit <- metatree(mpg ~ wt + hp, mtcars, structures = list(two_splits, tree_split("hp", 120)))
#' structure_weights(fit)
#' @export
tree_split <- function(feature, at, left = NULL, right = NULL) {
  if (!rlang::is_string(feature)) {
    abort_metatrees(
      "{.arg feature} must be the name of a predictor, not {describe_value(feature)}."
    )
  }
  if (!is.atomic(at) || length(at) == 0 || anyNA(at)) {
    abort_metatrees("{.arg at} must be a threshold or a set of levels, with none missing.")
  }
  if (!is.null(left)) {
    check_class(left, "tree_split", "a `tree_split()` or `NULL`")
  }
  if (!is.null(right)) {
    check_class(right, "tree_split", "a `tree_split()` or `NULL`")
  }
  new_split(feature, at, left, right, allows_unknown_levels = FALSE)
}

# A split converted from another fit may name levels that the training data lack. Saved splits store
# that flag as `borrowed`.
new_split <- function(feature, split_value, left, right, allows_unknown_levels = TRUE) {
  structure(
    list(
      feature = feature,
      at = split_value,
      left = left,
      right = right,
      borrowed = allows_unknown_levels
    ),
    class = "tree_split"
  )
}

#' @export
print.tree_split <- function(x, ...) {
  cat(format_subtree(x), sep = "\n")
  invisible(x)
}

format_subtree <- function(split) {
  if (is.null(split)) {
    return("leaf")
  }
  condition <- if (is.character(split$at) || is.factor(split$at) || is.logical(split$at)) {
    paste0(" in {", toString(split$at), "}")
  } else {
    paste(" <", format(split$at, digits = 4))
  }
  format_child <- function(child, prefix) {
    lines <- format_subtree(child)
    paste0(c(prefix, rep(strrep(" ", nchar(prefix)), length(lines) - 1)), lines)
  }
  c(
    paste0(split$feature, condition),
    format_child(split$left, "  yes: "),
    format_child(split$right, "  no:  ")
  )
}

# Converting other packages' trees -----------------------------------------------------------------

# Flattens `structures` to a list of tree_split objects, with NULL for a single leaf.
as_splits <- function(structures, parsed_call) {
  if (is.null(structures) || inherits(structures, "tree_split")) {
    list(structures)
  } else if (inherits(structures, "rpart")) {
    list(convert_rpart_splits(structures))
  } else if (inherits(structures, "ranger")) {
    convert_ranger_splits(structures, parsed_call$data)
  } else if (is.list(structures) && !is.object(structures)) {
    do.call(c, lapply(unname(structures), as_splits, parsed_call))
  } else {
    abort_metatrees(
      "{.arg structures} must contain {.fn tree_split} objects, rpart fits or ranger fits, \\
      not {describe_value(structures)}."
    )
  }
}

# rpart numbers the children of node k as 2k and 2k + 1. In `fit$splits`, each primary split is
# followed by its competitors and surrogates.
convert_rpart_splits <- function(fit) {
  frame <- fit$frame
  is_internal <- frame$var != "<leaf>"
  primary_rows <- cumsum(c(1, is_internal + frame$ncompete + frame$nsurrogate))
  convert_node <- function(node_number) {
    i <- match(node_number, as.numeric(rownames(frame)))
    if (!is_internal[i]) {
      return(NULL)
    }
    feature <- as.character(frame$var[i])
    split <- fit$splits[primary_rows[i], ]
    children <- list(convert_node(2 * node_number), convert_node(2 * node_number + 1))
    split_value <- split[["index"]]
    # `ncat` is a factor's level count, or 1 for a threshold whose high values go left.
    if (split[["ncat"]] > 1) {
      levels <- attr(fit, "xlevels")[[feature]]
      split_value <- levels[fit$csplit[split_value, seq_along(levels)] == 1]
    } else if (split[["ncat"]] == 1) {
      children <- rev(children)
    }
    new_split(feature, split_value, children[[1]], children[[2]])
  }
  convert_node(1)
}

convert_ranger_splits <- function(fit, data) {
  forest <- fit$forest
  if (is.null(forest)) {
    abort_metatrees("This ranger fit has no trees.", i = "Fit it with {.code write.forest = TRUE}.")
  }
  features <- forest$independent.variable.names
  feature_levels <- lapply(seq_along(features), function(j) {
    values <- data[[features[j]]]
    if (is.factor(values) || is.character(values)) {
      forest$covariate.levels[[j]] %||% levels(as.factor(values))
    }
  })
  convert_node <- function(tree, node) {
    children <- vapply(forest$child.nodeIDs[[tree]][1:2], `[`, 1, node) + 1
    if (children[1] == 1) {
      return(NULL)
    }
    j <- forest$split.varIDs[[tree]][node] + 1
    value <- forest$split.values[[tree]][node]
    split_value <- convert_ranger_value(value, feature_levels[[j]], forest$is.ordered[j])
    new_split(
      features[j],
      split_value,
      convert_node(tree, children[1]),
      convert_node(tree, children[2])
    )
  }
  lapply(seq_len(forest$num.trees), convert_node, node = 1)
}

# ranger sends a value equal to the threshold left. For an unordered factor, `value` is a bit mask
# of the levels that go right.
convert_ranger_value <- function(value, levels, is_ordered) {
  if (is.null(levels)) {
    value + max(abs(value) * .Machine$double.eps, .Machine$double.xmin)
  } else if (is_ordered) {
    levels[seq_along(levels) <= value]
  } else {
    levels[value %/% 2^(seq_along(levels) - 1) %% 2 == 0]
  }
}

# Encoding as a tree set ---------------------------------------------------------------------------

# A split on more than two unordered levels is a bit mask in 32-bit words. Bit k is set if level k
# goes left, and bit 0 is unused. The node's threshold is the mask's offset in `level_masks`.
mask_word_bits <- 32

# Returns the `level_mask` of a split on feature number `feature`, or else its `threshold` and
# whether to `swap_children`.
encode_split <- function(split, feature, model) {
  column <- get_feature_encoding(model, feature)
  levels <- get_feature_levels(model, feature)
  if (is.null(levels)) {
    split_value <- split$at
    if (length(split_value) != 1 || is.character(split_value) || is.factor(split_value)) {
      abort_metatrees("The split on {.field {split$feature}} needs one number as its threshold.")
    }
    return(list(
      threshold = if (is.object(split_value)) {
        read_column(split_value, column)
      } else {
        as.double(split_value)
      }
    ))
  }
  is_left <- find_left_levels(split, levels, column$pooled_levels)
  if (model$level_counts[feature] > 2) {
    padding <- logical(mask_word_bits - 1 - length(is_left) %% mask_word_bits)
    return(list(level_mask = packBits(c(FALSE, is_left, padding), "integer")))
  }
  swap_children <- !is_left[1] && any(is_left)
  if (is.unsorted(is_left == swap_children)) {
    abort_metatrees(
      "The levels of the ordered factor {.field {split$feature}} that go left must be its lowest \\
      or its highest."
    )
  }
  list(threshold = sum(is_left != swap_children) + 0.5, swap_children = swap_children)
}

# Whether each of `levels` goes left. One number that is not a level is a threshold, on the levels'
# numeric values if they have any and otherwise on their indices.
find_left_levels <- function(split, levels, pooled_levels) {
  labels <- as_labels(split$at)
  if (is.numeric(split$at) && length(split$at) == 1 && !labels %in% levels) {
    is_logical <- identical(levels, c("FALSE", "TRUE"))
    values <- if (is_logical) 0:1 else suppressWarnings(as.numeric(levels))
    return((if (anyNA(values)) seq_along(levels) else values) < split$at)
  }
  if (!split$borrowed && !all(labels %in% c(levels, pooled_levels))) {
    abort_metatrees(
      "{.field {split$feature}} has no level {.val {setdiff(labels, levels)[1]}}.",
      i = "Its levels are {.val {levels}}."
    )
  }
  levels %in% labels
}

# The element of `recipe$columns` from which feature number `feature` is derived, or else the
# description of that calendar feature.
get_feature_encoding <- function(model, feature) {
  features <- model$recipe$features
  column <- model$recipe$columns[[features$variable[feature]]]
  column$calendar$features[[features$name[feature]]] %||% column
}

# The label of each code of a feature; NULL if it is numeric.
get_feature_levels <- function(model, feature) {
  features <- model$recipe$features
  if (!is.na(features$indicator_source[feature])) {
    return(c("FALSE", "TRUE"))
  }
  column <- get_feature_encoding(model, feature)
  extra_count <- max(features$level_counts[feature] - length(column$levels), 0)
  extra_levels <- if (is.null(column$pooled_levels)) {
    "(missing)"
  } else if (is.null(column$missing_code)) {
    "(rare or missing)"
  } else {
    c("(rare)", "(missing)")
  }
  c(column$levels, if (extra_count > 0) extra_levels)
}

# Converts the `structures` argument to a tree set with equal prior weights. Nodes are in postorder.
encode_structures <- function(structures, model, parsed_call = NULL) {
  trees <- as_splits(structures, parsed_call)
  if (length(trees) == 0) {
    abort_metatrees("{.arg structures} is empty.")
  }
  nodes <- list()
  level_masks <- list()
  mask_offset <- 0
  # Appends the nodes of a subtree, and returns the index of its root.
  append_subtree <- function(split, depth) {
    if (depth > max_tree_depth) {
      abort_metatrees("A structure exceeds the depth limit of {max_tree_depth}.")
    }
    node <- list(feature = 0L, left = 0L, right = 0L, threshold = 0)
    if (!is.null(split)) {
      node$feature <- match_split_feature(split, model)
      encoded <- encode_split(split, node$feature, model)
      node$threshold <- encoded$threshold %||% mask_offset
      level_masks[[length(level_masks) + 1]] <<- encoded$level_mask
      mask_offset <<- mask_offset + length(encoded$level_mask)
      children <- c(append_subtree(split$left, depth + 1), append_subtree(split$right, depth + 1))
      node[c("left", "right")] <- if (isTRUE(encoded$swap_children)) rev(children) else children
    }
    nodes[[length(nodes) + 1]] <<- node
    length(nodes)
  }
  roots <- vapply(trees, append_subtree, 1L, depth = 0)
  fields <- rlang::set_names(names(nodes[[1]]))
  tree_set <- write_nodes_cpp(lapply(fields, function(name) unlist(lapply(nodes, `[[`, name))))
  tree_set$level_masks <- as.integer(unlist(level_masks))
  tree_set$roots <- roots - 1L
  tree_set$log_base_weight <- rep(-log(length(roots)), length(roots))
  tree_set
}

match_split_feature <- function(split, model) {
  feature_names <- model$recipe$features$name
  feature <- match(split$feature, feature_names)
  if (is.na(feature)) {
    abort_metatrees(
      "A structure splits on {.field {split$feature}}, which is not a predictor.",
      i = "The predictors are {.field {feature_names}}."
    )
  }
  feature
}

# Decoding a tree set ------------------------------------------------------------------------------

# The `feature`, `children` and `threshold` of node number `node_index`, from 1; NULL for a leaf.
# For a feature with levels, also the `left_levels` and whether each level `is_left`.
read_split <- function(model, tree_set, node_index) {
  node <- read_nodes_cpp(tree_set, as.integer(node_index))
  if (node$feature == 0) {
    return(NULL)
  }
  split <- list(
    feature = node$feature,
    children = c(node$left, node$right),
    threshold = node$threshold
  )
  levels <- get_feature_levels(model, split$feature)
  if (length(levels) > 0) {
    codes <- seq_along(levels)
    split$is_left <- if (model$level_counts[split$feature] > 2) {
      word_count <- length(codes) %/% mask_word_bits + 1
      words <- tree_set$level_masks[split$threshold + seq_len(word_count)]
      as.logical(intToBits(words))[codes + 1]
    } else {
      codes < split$threshold
    }
    split$left_levels <- levels[split$is_left]
  }
  split
}

# `split` comes from read_split(), and `values` are encoded values of its feature.
is_routed_left <- function(split, values) {
  if (is.null(split$is_left)) values < split$threshold else split$is_left[values]
}

# The subtree at `node_index` as a tree_split object.
decode_structure <- function(node_index, tree_set, model) {
  split <- read_split(model, tree_set, node_index)
  if (is.null(split)) {
    return(NULL)
  }
  children <- lapply(split$children, decode_structure, tree_set, model)
  feature <- model$recipe$features$name[split$feature]
  new_split(feature, split$left_levels %||% split$threshold, children[[1]], children[[2]])
}
