# The palette, theme and layers that several plots share.

# From Okabe and Ito's (2008) palette for colour-blind readers.
plot_colours <- c(
  blue = "#0072B2",
  sky = "#56B4E9",
  vermillion = "#D55E00",
  orange = "#E69F00",
  green = "#009E73",
  purple = "#CC79A7",
  yellow = "#F0E442"
)

# Codes of R's plotting symbols.
point_shapes <- c(cross = 3, circle = 16, triangle = 17)

# The default number of panels, or of legend entries, is at most this.
max_panel_count <- 12

# The most characters in the label of a level or a value, and in the label of a row of a plot.
max_level_label_width <- 20
max_row_label_width <- 35

# Like ggplot2::aes(), but takes the column names as strings.
map_columns <- function(...) ggplot2::aes(!!!lapply(list(...), as.symbol))

# `...` is passed to map_columns().
new_plot <- function(data, ...) {
  ggplot2::ggplot(data, map_columns(...)) +
    ggplot2::theme_minimal() +
    ggplot2::theme(panel.spacing = ggplot2::unit(1.2, "lines"))
}

# The body of every plot() method.
print_autoplot <- function(x, ...) {
  plot <- autoplot(x, ...)
  print(plot)
  invisible(plot)
}

truncate_text <- function(text, width) {
  ifelse(nchar(text) > width, paste0(substr(text, 1, width - 3), "..."), text)
}

truncate_level_labels <- function(labels) truncate_text(labels, max_level_label_width)

# A discrete x scale. Its labels are rotated if they would need more than `max_characters` across
# one row of a square grid of `panel_count` panels.
make_level_axis <- function(values, panel_count, max_characters = 60) {
  labels <- as.character(unique(values))
  character_count <- length(labels) * max(nchar(labels)) * ceiling(sqrt(panel_count))
  ggplot2::scale_x_discrete(
    labels = truncate_level_labels,
    guide = ggplot2::guide_axis(angle = if (character_count > max_characters) 90 else 0)
  )
}

# Points for those `intervals` that have zero length, which a line would not show. `x` names a
# column, and `...` is passed to geom_point().
make_point_mass_layer <- function(intervals, x, ...) {
  point_masses <- as.data.frame(intervals)[which(intervals$lower == intervals$upper), ]
  if (nrow(point_masses) > 0) {
    ggplot2::geom_point(map_columns(x = x, y = "lower"), point_masses, size = 1, ...)
  }
}

# A forest plot of the `estimate`, `lower` and `upper` columns of `intervals`, with a vertical line
# at `reference`. The corresponding row of the data frame `keys` labels each interval.
plot_intervals <- function(intervals, keys, reference) {
  has_keys <- length(keys) > 0
  labels <- if (has_keys) do.call(paste, c(unname(as.list(keys)), sep = ", ")) else "All rows"
  intervals$position <- rev(seq_len(nrow(intervals)))
  complete_intervals <- stats::na.omit(intervals)
  new_plot(complete_intervals, x = "estimate", xmin = "lower", xmax = "upper", y = "position") +
    ggplot2::geom_vline(xintercept = reference, linetype = "dashed", colour = "grey40") +
    ggplot2::geom_pointrange(colour = plot_colours[["blue"]], size = 0.3) +
    ggplot2::scale_y_continuous(
      if (has_keys) toString(names(keys)),
      breaks = intervals$position,
      labels = truncate_text(labels, max_row_label_width),
      limits = c(0.6, nrow(intervals) + 0.4),
      minor_breaks = NULL
    )
}
