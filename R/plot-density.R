# Density plots of univariate distributions, with their highest-density regions shaded.

density_plot_settings <- list(
  grid_size = 200,
  points_per_interval = 30,
  # The axis extends past the highest-density region no further than these quantiles.
  outer_quantiles = c(0.001, 0.999),
  # With point masses the region may be a single point, so the axis also spans these quantiles.
  inner_quantiles = c(0.01, 0.99),
  # With more point masses than this, those outside the outer quantiles are not drawn.
  max_point_masses = 12,
  # The secondary axis for point masses extends at least to this probability.
  min_probability_limit = 0.1
)

# `distributions` is a list of single predictive distributions, and `panels` has an element for
# each. `observed` is NULL, or a data frame of `panel` and the matrix `y`.
plot_densities <- function(distributions, panels, level, observed = NULL) {
  response <- get_response(distributions[[1]])
  panel_points <- lapply(seq_along(panels), function(i) {
    pred <- distributions[[i]]
    cbind(compute_density_points(get_response(pred), pred, level), panel = panels[i])
  })
  points <- vctrs::vec_rbind(!!!panel_points)
  is_discrete <- has_mass_function(response) || all(points$is_point_mass)
  has_spikes <- !is_discrete && any(points$is_point_mass)
  plot <- if (is_discrete) {
    plot_probability_bars(points)
  } else {
    plot_density_curves(points[!points$is_point_mass, ])
  }
  if (has_spikes) {
    max_density <- max(points$density[!points$is_point_mass])
    plot <- plot + make_spike_layers(points[points$is_point_mass, ], max_density)
  }
  if (!is.null(observed)) {
    y <- unclass(observed$y)
    observed <- data.frame(
      panel = observed$panel,
      value = get_axis_values(response, y),
      is_censored = is_censored(response, y)
    )
    plot <- plot + make_observation_layer(observed[!is.na(observed$value), ])
  }
  caption <- c(
    paste("Blue: the", format_percent(level), "highest-density region"),
    if (has_spikes) "Spikes: point masses",
    if (!is.null(observed)) "Triangle: observed",
    if (any(observed$is_censored)) "Cross: censored"
  )
  plot +
    make_response_axis(response, length(panels)) +
    ggplot2::expand_limits(y = 0) +
    ggplot2::labs(
      y = if (is_discrete) "Probability" else "Density",
      caption = paste(caption, collapse = ". ")
    )
}

plot_probability_bars <- function(points) {
  new_plot(points, x = "value", y = "density") +
    ggplot2::geom_col(fill = "grey75") +
    ggplot2::geom_col(data = points[!is.na(points$interval), ], fill = plot_colours[["sky"]])
}

plot_density_curves <- function(points) {
  new_plot(points, x = "value", y = "density") +
    ggplot2::geom_ribbon(
      map_columns(ymax = "density", group = "interval"),
      points[!is.na(points$interval), ],
      ymin = 0,
      fill = plot_colours[["sky"]],
      alpha = 0.6
    ) +
    ggplot2::geom_line(colour = plot_colours[["blue"]])
}

# Point masses are drawn on a secondary axis, on which the largest is as tall as `max_density`.
make_spike_layers <- function(point_masses, max_density) {
  max_probability <- max(point_masses$density, density_plot_settings$min_probability_limit)
  axis_ratio <- max_density / max_probability
  point_masses$density <- point_masses$density * axis_ratio
  colour <- ifelse(is.na(point_masses$interval), "grey60", plot_colours[["blue"]])
  secondary_axis <- ggplot2::sec_axis(function(density) density / axis_ratio, "Probability")
  list(
    ggplot2::geom_linerange(map_columns(ymax = "density"), point_masses, ymin = 0, colour = colour),
    ggplot2::geom_point(data = point_masses, colour = colour, size = 2),
    ggplot2::scale_y_continuous(sec.axis = secondary_axis)
  )
}

make_observation_layer <- function(observed) {
  ggplot2::geom_point(
    map_columns(x = "value"),
    observed,
    y = 0,
    inherit.aes = FALSE,
    colour = plot_colours[["vermillion"]],
    shape = ifelse(observed$is_censored, point_shapes[["cross"]], point_shapes[["triangle"]]),
    size = 2.5
  )
}

# compute_density_points() for one numeric distribution. The points include the limits of its
# highest-density intervals, so that the shaded area is exactly the region.
compute_numeric_density_points <- function(pred, level) {
  settings <- density_plot_settings
  response <- get_response(pred)
  region <- hd_region(pred, level)
  point_masses <- get_point_masses(pred)$value
  max_value <- response$max_follow_up %||% Inf
  limits <- compute_density_limits(pred, region, length(point_masses) > 0, max_value)
  if (length(point_masses) > settings$max_point_masses) {
    outer_limits <- quantile(pred, settings$outer_quantiles)
    point_masses <- point_masses[point_masses >= outer_limits[1] & point_masses <= outer_limits[2]]
  }

  grid <- seq(limits[1], limits[2], length.out = settings$grid_size)
  is_lattice <- length(point_masses) == 0 &&
    evaluate_predictive(pred, "mass", cbind(median(pred))) > 0
  if (is_lattice) {
    point_masses <- round_to_support(pred, grid)
  }
  value <- if (is_lattice || has_discrete_support(pred)) {
    point_masses
  } else {
    grid <- c(
      grid,
      mapply(seq, region$lower, region$upper, length.out = settings$points_per_interval)
    )
    masses <- evaluate_predictive(pred, rep("mass", length(grid)), rbind(grid))
    sort(c(grid[masses == 0], point_masses))
  }
  interval <- findInterval(value, region$lower)
  is_in_region <- value <= c(-Inf, region$upper)[interval + 1]
  points <- data.frame(
    value,
    density = density(pred, value),
    interval = ifelse(is_in_region, interval, NA),
    is_point_mass = value %in% point_masses
  )
  points[is.finite(points$density) & points$value <= max_value, ]
}

# For a distribution on a lattice: equally spaced values of it over the range of `grid`, and no more
# of them than that has, plus any value that has more than 2% of the probability.
round_to_support <- function(pred, grid) {
  values <- unique(c(quantile(pred, cdf(pred, grid))))
  centre <- unname(median(pred))
  next_value <- c(quantile(pred, min(cdf(pred, centre) + 1e-9, 1)))
  spacing <- next_value - centre
  stride <- ceiling((grid[2] - grid[1]) / spacing)
  if (!is.finite(stride) || stride <= 1) {
    return(values)
  }
  percentiles <- c(quantile(pred, 1:99 / 100))
  union(seq(values[1], max(values), by = stride * spacing), percentiles[duplicated(percentiles)])
}

# The range of `region`, extended by half its width on each side, within the support, the outer
# quantiles and `max_value`.
compute_density_limits <- function(pred, region, has_point_masses, max_value) {
  inner <- range(region$lower, region$upper)
  if (has_point_masses) {
    inner <- range(inner, quantile(pred, density_plot_settings$inner_quantiles))
  }
  support <- quantile(pred, c(0, 1))
  outer <- quantile(pred, density_plot_settings$outer_quantiles)
  lower <- max(support[1], inner[1] - diff(inner) / 2, min(inner[1], outer[1]))
  upper <- min(support[2], inner[2] + diff(inner) / 2, max(inner[2], outer[2]))
  c(if (lower < max_value) lower else 0, min(upper, max_value))
}
