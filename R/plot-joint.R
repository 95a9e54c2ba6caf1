# The joint highest-density region of two outcomes.

joint_plot_settings <- list(
  grid_size = 81,
  # The first grid omits from each marginal distribution 1 - level, divided by this.
  tail_divisor = 20,
  # The second grid extends the range of the first contour by this fraction on each side.
  grid_margin = 0.2,
  # More observations than this are drawn small and translucent.
  max_large_points = 200,
  histogram_bin_count = 40,
  # The offset and the height of a marginal histogram, as fractions of the axis range.
  histogram_offset = 0.03,
  histogram_height = 0.2
)

# The arguments are those of plot_distributions().
plot_joint_regions <- function(pred, panels, level, observed, margins) {
  outcomes <- get_response(pred)$outcomes
  if (length(outcomes) != 2) {
    abort_metatrees(
      "A joint plot needs two outcomes, not {length(outcomes)}.",
      i = "Select two with {.fn marginal}."
    )
  }
  boundaries <- compute_region_boundaries(pred, panels, level)
  plot <- new_plot(boundaries, x = "x", y = "y") +
    ggplot2::labs(
      x = outcomes[1],
      y = outcomes[2],
      caption = paste("Blue: the", format_percent(level), "highest-density region")
    )
  if (!is.null(observed)) {
    y <- unclass(observed$y)
    points <- stats::na.omit(data.frame(panel = observed$panel, x = y[, 1], y = y[, 2]))
    is_dense <- nrow(points) > joint_plot_settings$max_large_points
    plot <- plot +
      ggplot2::geom_point(
        data = points,
        colour = plot_colours[["vermillion"]],
        size = if (is_dense) 0.5 else 1.5,
        alpha = if (is_dense) 0.4 else 1
      )
    if (margins) {
      x_range <- range(boundaries$x, points$x)
      y_range <- range(boundaries$y, points$y)
      plot <- plot + make_marginal_histograms(points, x_range, y_range)
    }
  }
  plot +
    ggplot2::geom_polygon(
      map_columns(group = "contour"),
      fill = plot_colours[["sky"]],
      colour = plot_colours[["blue"]],
      alpha = 0.25
    )
}

# The polygons that bound each distribution's region: a data frame of `contour`, `x`, `y`, `panel`.
compute_region_boundaries <- function(pred, panels, level) {
  log_thresholds <- hd_region(pred, level)$log_density
  tail_probabilities <- get_tail_probabilities(1 - (1 - level) / joint_plot_settings$tail_divisor)
  marginals <- lapply(get_response(pred)$outcomes, marginal, x = pred)
  limits <- lapply(marginals, quantile, tail_probabilities)
  supports <- lapply(marginals, quantile, c(0, 1))
  boundaries <- lapply(seq_along(pred), function(i) {
    # Heavy tails make the first grid coarse, so a second grid covers only the first contour.
    coarse <- compute_contours(pred[i], log_thresholds[i], limits[[1]][i, ], limits[[2]][i, ])
    x_range <- grDevices::extendrange(coarse$x, f = joint_plot_settings$grid_margin)
    y_range <- grDevices::extendrange(coarse$y, f = joint_plot_settings$grid_margin)
    x_range <- clamp(x_range, supports[[1]][i, ])
    y_range <- clamp(y_range, supports[[2]][i, ])
    cbind(compute_contours(pred[i], log_thresholds[i], x_range, y_range), panel = panels[i])
  })
  vctrs::vec_rbind(!!!boundaries)
}

# The contours of one bivariate distribution's log density at `log_threshold`.
compute_contours <- function(pred, log_threshold, x_range, y_range) {
  size <- joint_plot_settings$grid_size
  x <- seq(x_range[1], x_range[2], length.out = size)
  y <- seq(y_range[1], y_range[2], length.out = size)
  grid <- unname(as.matrix(expand.grid(x, y)))
  log_densities <- matrix(density(pred, grid, log = TRUE), size)
  # A border below the threshold closes any contour that would leave the grid. Clamping then moves
  # that part of the contour to the edge of the grid, which may be a bound of the support.
  padded <- matrix(min(log_densities, log_threshold - 1), size + 2, size + 2)
  padded[1 + seq_len(size), 1 + seq_len(size)] <- log_densities
  pad_axis <- function(values) {
    step <- values[2] - values[1]
    c(values[1] - step, values, values[size] + step)
  }
  contours <- grDevices::contourLines(pad_axis(x), pad_axis(y), padded, levels = log_threshold)
  polygons <- lapply(contours, function(contour) {
    data.frame(x = clamp(contour$x, x_range), y = clamp(contour$y, y_range))
  })
  vctrs::vec_rbind(!!!polygons, .names_to = "contour")
}

# Histograms of `points$x` above the plot and of `points$y` to its right.
make_marginal_histograms <- function(points, x_range, y_range) {
  settings <- joint_plot_settings
  make_bars <- function(values, value_range, other_range) {
    breaks <- seq(value_range[1], value_range[2], length.out = settings$histogram_bin_count + 1)
    bins <- findInterval(values, breaks, all.inside = TRUE)
    counts <- tabulate(bins, settings$histogram_bin_count)
    base <- other_range[2] + settings$histogram_offset * diff(other_range)
    heights <- settings$histogram_height * diff(other_range) * counts / max(counts)
    data.frame(
      xmin = breaks[-length(breaks)],
      xmax = breaks[-1],
      ymin = base,
      ymax = base + heights
    )
  }
  top_bars <- make_bars(points$x, x_range, y_range)
  right_bars <- make_bars(points$y, y_range, x_range)
  names(right_bars) <- c("ymin", "ymax", "xmin", "xmax")
  ggplot2::geom_rect(
    map_columns(xmin = "xmin", xmax = "xmax", ymin = "ymin", ymax = "ymax"),
    rbind(top_bars, right_bars),
    inherit.aes = FALSE,
    fill = "grey60",
    colour = "white",
    linewidth = 0.2
  )
}
