# Prints the MAP tree. Its plot uses the same layout and labels.

# A smaller posterior probability of the whole tree is not printed.
min_printed_tree_probability <- 0.01

# An alternative feature is printed if it has this probability, and half that of the chosen feature.
min_printed_rival_probability <- 0.1

# The characters for text after the indentation, however narrow the console.
min_text_width <- 40

#' @rdname map_tree
#' @export
print.map_tree <- function(x, max_leaves = 16, ...) {
  nodes <- compute_tree_layout(x$nodes, check_count(max_leaves))
  print_wrapped(c(format_tree_title(x), format_convergence_note(x)), exdent = 0)
  for (i in seq_len(nrow(nodes))) {
    node <- nodes[i, ]
    print_wrapped(paste0(node$rule, " (n = ", format_count(signif(node$n, 7)), ")"), 2 * node$depth)
    description <- if (node$leaf) {
      paste("->", node$model)
    } else if (node$end) {
      paste("->", node$leaves, "leaves, collapsed")
    } else {
      describe_split(node, x)
    }
    print_wrapped(description, 2 * node$depth + 2)
  }
  footnotes <- c(
    if (nrow(nodes) > 1) {
      "p: posterior probability of a split on that feature at that node. Ranges are 90% intervals."
    },
    if (x$bounded) "Predictions are restricted to the bounds of the response.",
    if (nrow(nodes) < nrow(x$nodes)) {
      paste0("Use print(max_leaves = ", nodes$leaves[1], ") to see every leaf.")
    }
  )
  print_wrapped(footnotes, exdent = 0)
  invisible(x)
}

print_wrapped <- function(text, indent = 0, exdent = indent + 4) {
  width <- max(getOption("width"), indent + min_text_width)
  cat(strwrap(text, width, indent = indent, exdent = exdent), sep = "\n")
}

format_tree_title <- function(tree) {
  paste0(
    if (tree$exact && !tree$disagree) "Most probable tree" else "Most probable tree found",
    " for ",
    tree$response,
    if (tree$typical) " with the most probable first split",
    ": ",
    format_quantity(sum(tree$nodes$leaf), "leaf", "leaves"),
    if (tree$probability >= min_printed_tree_probability && !tree$disagree) {
      paste(", posterior probability", format_significant(tree$probability, 2))
    }
  )
}

is_split_in_all_chains <- function(nodes, tree) nodes$chains %in% tree$chains

# NULL if the chains have converged.
format_convergence_note <- function(tree) {
  if (!tree$disagree) {
    return(NULL)
  }
  if (tree$chains == 1) {
    return("The chain has not converged, so probabilities are imprecise.")
  }
  paste(
    "The chains have not converged, so probabilities are imprecise.",
    if (any(is_split_in_all_chains(tree$nodes, tree))) {
      paste("* marks the splits that all", tree$chains, "chains share.")
    } else {
      paste("No split is shared by all", tree$chains, "chains.")
    }
  )
}

format_split_probability <- function(probability) {
  ifelse(probability < 0.005, "p < 0.01", sprintf("p = %.2f", probability))
}

# Marks the splits that all of several unconverged chains share.
format_shared_split_marker <- function(nodes, tree) {
  has_markers <- isTRUE(tree$disagree) && isTRUE(tree$chains > 1)
  ifelse(has_markers & is_split_in_all_chains(nodes, tree), " *", "")
}

describe_split <- function(node, tree) {
  min_rival_probability <- max(min_printed_rival_probability, node$probability / 2)
  paste0(
    "splits on ",
    node$feature,
    if (!is.na(node$threshold_range)) paste(" at", node$threshold_range),
    ", ",
    format_split_probability(node$probability),
    format_shared_split_marker(node, tree),
    if (tree$disagree && !is_split_in_all_chains(node, tree)) {
      paste0(" (", node$chains, " of ", tree$chains, " chains)")
    },
    if (isTRUE(node$rival_probability >= min_rival_probability)) {
      paste0("; or on ", node$rival, ", ", format_split_probability(node$rival_probability))
    }
  )
}

# Selects the nodes to display, expanding the largest first, and adds the columns:
# * `end`: whether the node is displayed without children, as a leaf or a collapsed subtree;
# * `x`: its horizontal position;
# * `span` and `leaves`: the numbers of `end` nodes and of true leaves in its subtree.
compute_tree_layout <- function(nodes, max_leaves, max_depth = Inf) {
  internal <- which(!nodes$leaf)
  # A parent has at least as many rows as its child and precedes it, so any prefix is a subtree.
  expanded <- internal[order(-nodes$n[internal])]
  expanded <- utils::head(expanded[nodes$depth[expanded] < max_depth], max_leaves - 1)
  is_displayed <- nodes$node == 1 | nodes$parent %in% expanded
  nodes$end <- is_displayed & !nodes$node %in% expanded
  nodes$x <- cumsum(nodes$end)
  nodes$span <- as.numeric(nodes$end)
  nodes$leaves <- as.numeric(nodes$leaf)
  for (i in rev(internal)) {
    children <- which(nodes$parent == i)
    nodes$leaves[i] <- sum(nodes$leaves[children])
    if (i %in% expanded) {
      nodes$x[i] <- mean(nodes$x[children])
      nodes$span[i] <- sum(nodes$span[children])
    }
  }
  nodes[is_displayed, ]
}
