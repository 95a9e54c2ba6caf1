#' Plot the maximum a posteriori tree
#'
#' Each split shows its feature, a credible interval for its threshold, and the posterior
#' probability of a split on that feature at that node; see [map_tree()]. Below each leaf is its
#' predictive distribution at the mean of its rows, on a common scale. Long labels are wrapped and
#' truncated; printing the tree gives them in full.
#'
#' @param object,x A result of [map_tree()].
#' @param max_leaves The maximum number of leaves to draw. The smallest and deepest subtrees of a
#'   larger tree are collapsed, and show one model for all their rows.
#' @param outcome Which of several outcomes to show.
#' @param ... For `plot()`, passed to `autoplot()`. Otherwise unused.
#' @returns A ggplot object; `plot()` draws it and returns it invisibly.
#' @examples
#' autoplot(map_tree(metatree(Species ~ ., iris, seed = 1)))
#' @export
autoplot.map_tree <- function(object, max_leaves = 8, outcome = 1, ...) {
  check_no_dots(...)
  max_leaves <- check_count(max_leaves)
  settings <- tree_plot_settings
  max_depth <- max(max_leaves / 2 + 1, settings$min_depth_limit)
  nodes <- compute_tree_layout(object$nodes, max_leaves, max_depth = max_depth)
  terminal_nodes <- nodes[nodes$end, ]
  terminal_count <- nrow(terminal_nodes)
  pred <- object$distributions[terminal_nodes$node]
  pred <- select_outcome_distribution(get_response(pred), pred, outcome[1])

  depth <- max(nodes$depth)
  level_height <- max(1 / max(depth, 1), settings$min_level_height)
  split_y <- settings$split_base_y + level_height * (depth - nodes$depth)
  nodes$y <- ifelse(nodes$end, settings$terminal_y, split_y)
  nodes$label_width <- compute_label_widths(nodes$span, terminal_count)
  collapsed_notes <- ifelse(terminal_nodes$leaf, "", paste0("\n", terminal_nodes$leaves, " leaves"))
  new_plot(nodes, x = "x", y = "y") +
    make_leaf_layers(get_response(pred), pred) +
    make_edge_layers(make_tree_edges(nodes, level_height)) +
    make_split_layer(nodes[!nodes$end, ], object) +
    ggplot2::scale_x_continuous(
      "Leaf",
      breaks = terminal_nodes$x,
      labels = paste0("n = ", format_count(signif(terminal_nodes$n, 7)), collapsed_notes)
    ) +
    ggplot2::expand_limits(
      x = c(0.5, terminal_count + 0.5),
      y = max(nodes$y) + settings$top_margin * level_height
    ) +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(),
      panel.grid.major.x = ggplot2::element_blank(),
      axis.text.x = ggplot2::element_text(size = 7.5),
      axis.title.y = ggplot2::element_text(hjust = 0.1)
    ) +
    ggplot2::labs(
      subtitle = paste(
        c(format_tree_title(object), format_convergence_note(object)),
        collapse = "\n"
      ),
      caption = paste(
        "p: posterior probability of a split on that feature at that node.",
        "Ranges are 90% credible intervals of the threshold.",
        sep = "\n"
      )
    )
}

#' @rdname autoplot.map_tree
#' @export
plot.map_tree <- function(x, ...) print_autoplot(x, ...)

# The leaves' distributions occupy 0 <= y <= 1, one per unit of x, and the tree is drawn above them.
tree_plot_settings <- list(
  min_depth_limit = 5,
  terminal_y = 1.03,
  split_base_y = 1.05,
  min_level_height = 0.55,
  top_margin = 0.15, # In levels.
  # In a tree of at least this depth, only an edge longer than this many levels gets two lines.
  crowded_depth = 4,
  long_edge_levels = 1.5,
  # Label widths in characters. The plot's width is divided among its terminal nodes.
  plot_width = 90,
  min_label_width = 9,
  max_label_width = 28,
  max_label_span = 1.5, # In terminal nodes.
  split_label_multiplier = 1.3,
  text_size = 2.7,
  line_height = 0.85,
  label_padding = 0.08 # In lines.
)

# The width in characters of the labels of nodes that each span `spans` terminal nodes.
compute_label_widths <- function(spans, terminal_count) {
  settings <- tree_plot_settings
  width_per_node <- max(floor(settings$plot_width / terminal_count), settings$min_label_width)
  pmin(width_per_node * pmin(spans, settings$max_label_span), settings$max_label_width)
}

# One row per node except the root, with its parent's coordinates and the label of its rule.
make_tree_edges <- function(nodes, level_height) {
  edges <- nodes[-1, ]
  parents <- nodes[match(edges$parent, nodes$node), ]
  edges$parent_x <- parents$x
  edges$parent_y <- parents$y
  is_crowded <- max(nodes$depth) >= tree_plot_settings$crowded_depth
  is_long <- edges$parent_y - edges$y > tree_plot_settings$long_edge_levels * level_height
  edges$label_y <- edges$parent_y - level_height * ifelse(is_crowded & is_long, 0.9, 0.5)
  max_lines <- ifelse(is_crowded & !is_long, 1, 2)
  # The parent's label already names the feature.
  conditions <- ifelse(
    startsWith(edges$rule, parents$feature),
    substring(edges$rule, nchar(parents$feature) + 2),
    edges$rule
  )
  edges$label <- as.character(Map(format_edge_label, conditions, edges$label_width, max_lines))
  edges
}

# Reduces "in {a, b}" and "= a" to their levels, and wraps the text to `max_lines` of `width`.
format_edge_label <- function(condition, width, max_lines) {
  lines <- strwrap(sub("^in \\{(.*)\\}$|^= ", "\\1", condition), width)
  if (length(lines) > max_lines) {
    lines <- lines[seq_len(max_lines)]
    lines[max_lines] <- paste0(substr(lines[max_lines], 1, width - 3), "...")
  }
  paste(truncate_text(lines, width), collapse = "\n")
}

make_edge_layers <- function(edges) {
  settings <- tree_plot_settings
  horizontal <- map_columns(x = "parent_x", y = "parent_y", xend = "x", yend = "parent_y")
  vertical <- map_columns(y = "parent_y", xend = "x", yend = "y")
  label_mapping <- map_columns(y = "label_y", label = "label")
  list(
    ggplot2::geom_segment(horizontal, edges, colour = "grey50"),
    ggplot2::geom_segment(vertical, edges, colour = "grey50"),
    # A white label hides the edge behind the text.
    ggplot2::geom_label(
      label_mapping,
      edges,
      size = settings$text_size,
      lineheight = settings$line_height,
      colour = "white",
      label.padding = ggplot2::unit(settings$label_padding, "lines")
    ),
    ggplot2::geom_text(
      label_mapping,
      edges,
      size = settings$text_size,
      lineheight = settings$line_height
    )
  )
}

make_split_layer <- function(splits, tree) {
  settings <- tree_plot_settings
  splits$label <- paste0(
    truncate_text(splits$feature, settings$split_label_multiplier * splits$label_width),
    ifelse(is.na(splits$threshold_range), "", paste0("\n", splits$threshold_range)),
    "\n",
    format_split_probability(splits$probability),
    format_shared_split_marker(splits, tree),
    recycle0 = TRUE
  )
  ggplot2::geom_label(
    map_columns(label = "label"),
    splits,
    size = settings$text_size,
    lineheight = settings$line_height,
    fill = "#E5F3FC",
    label.padding = ggplot2::unit(2 * settings$label_padding, "lines")
  )
}
