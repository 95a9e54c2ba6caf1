# The leaves' predictive distributions in a tree plot; see make_leaf_layers().

leaf_plot_settings <- list(
  violin_quantiles = c(0.005, 0.995),
  violin_grid_size = 60,
  violin_half_width = 0.4,
  # A leaf with few rows has a very wide distribution. One that is wider than this multiple of the
  # median width does not set the axis limits.
  max_relative_range = 3,
  # A point mass is clipped to this multiple of the largest other mass, so the rest stays visible.
  max_relative_mass = 2,
  bar_half_width = 0.35
)

make_leaf_violins <- function(pred) {
  settings <- leaf_plot_settings
  response <- get_response(pred)
  ranges <- quantile(pred, settings$violin_quantiles)
  range_widths <- ranges[, 2] - ranges[, 1]
  is_typical <- range_widths <= settings$max_relative_range * median(range_widths)
  limits <- pmin(range(median(pred), ranges[is_typical, ]), response$max_follow_up %||% Inf)
  if (limits[1] == limits[2]) {
    limits[2] <- limits[2] + 1
  }
  rescale_values <- function(values) (values - limits[1]) / diff(limits)
  violins <- lapply(seq_along(pred), function(i) {
    lower <- max(ranges[i, 1], limits[1])
    upper <- min(ranges[i, 2], limits[2])
    values <- seq(lower, upper, length.out = settings$violin_grid_size)
    densities <- compute_violin_densities(pred[i], values)
    half_widths <- settings$violin_half_width * densities / max(densities)
    data.frame(
      x = i + c(half_widths, -rev(half_widths)),
      y = rescale_values(c(values, rev(values))),
      leaf = i
    )
  })
  breaks <- pretty(limits)
  breaks <- breaks[breaks >= limits[1] & breaks <= limits[2]]
  list(
    ggplot2::geom_polygon(
      map_columns(group = "leaf"),
      vctrs::vec_rbind(!!!violins),
      fill = plot_colours[["sky"]],
      colour = plot_colours[["blue"]]
    ),
    ggplot2::scale_y_continuous(
      response$label,
      breaks = rescale_values(breaks),
      labels = format_fixed(breaks, 12)
    )
  )
}

# Unnormalised densities of one distribution on the evenly spaced grid `values`. If it has point
# masses, they are the probabilities of the bins around the grid points.
compute_violin_densities <- function(pred, values) {
  response <- get_response(pred)
  point_mass_count <- length(response$support$point_masses)
  if (point_mass_count == 0 && length(response$support$support_points) == 0) {
    return(density(pred, if (has_mass_function(response)) round(values) else values))
  }
  # The bins of a grid of identical values still need a positive width.
  bin_width <- max(values[2] - values[1], 1e-9 * abs(values[1]), 1e-300)
  masses <- cdf(pred, values + bin_width / 2) - cdf(pred, values - bin_width / 2)
  max_other_mass <- sort(masses, decreasing = TRUE)[point_mass_count + 1]
  if (max_other_mass > 0) {
    masses <- pmin(masses, leaf_plot_settings$max_relative_mass * max_other_mass)
  }
  masses
}

# Stacked bars of class probabilities.
make_leaf_bars <- function(pred) {
  class_probabilities <- probabilities(pred)
  class_names <- colnames(class_probabilities)
  cumulative <- class_probabilities %*% upper.tri(diag(length(class_names)), diag = TRUE)
  leaf_indices <- c(row(class_probabilities))
  bars <- data.frame(
    xmin = leaf_indices - leaf_plot_settings$bar_half_width,
    xmax = leaf_indices + leaf_plot_settings$bar_half_width,
    ymin = c(cumulative - class_probabilities),
    ymax = c(cumulative),
    class = factor(class_names[col(class_probabilities)], class_names)
  )
  label <- get_response(pred)$label
  list(
    ggplot2::geom_rect(
      map_columns(xmin = "xmin", xmax = "xmax", ymin = "ymin", ymax = "ymax", fill = "class"),
      bars,
      inherit.aes = FALSE
    ),
    ggplot2::scale_fill_viridis_d(label, end = 0.95, labels = truncate_level_labels),
    ggplot2::scale_y_continuous("Probability", breaks = c(0, 0.5, 1))
  )
}
