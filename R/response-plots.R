# The generics and methods through which plots depend on the response type. `pred` holds predictive
# distributions of `response`, and `y` is a matrix from read_response().

# The plot of `type = "density"`, with the panel of each distribution in `panels`. `observed` is
# NULL, or a data frame of `panel` and the matrix `y`. `margins` adds marginal histograms.
plot_distributions <- function(response, pred, panels, level, observed, margins) {
  UseMethod("plot_distributions")
}

#' @export
plot_distributions.metatrees_response <- function(
  response,
  pred,
  panels,
  level,
  observed,
  margins
) {
  plot_densities(as.list(pred), panels, level, observed) + ggplot2::labs(x = response$label)
}

#' @export
plot_distributions.response_multivariate <- function(
  response,
  pred,
  panels,
  level,
  observed,
  margins
) {
  plot_joint_regions(pred, panels, level, observed, check_flag(margins))
}

# Whether density() is a probability mass function, which is drawn as bars.
has_mass_function <- function(response) UseMethod("has_mass_function")

#' @export
has_mass_function.metatrees_response <- function(response) FALSE

#' @export
has_mass_function.response_counts <- function(response) TRUE

#' @export
has_mass_function.response_categorical <- function(response) TRUE

# The points at which one distribution is drawn: a data frame of `value`, `density`, the index of
# the highest-density `interval` that contains the value (or NA), and `is_point_mass`.
compute_density_points <- function(response, pred, level) UseMethod("compute_density_points")

#' @export
compute_density_points.metatrees_response <- function(response, pred, level) {
  compute_numeric_density_points(pred, level)
}

#' @export
compute_density_points.response_categorical <- function(response, pred, level) {
  value <- factor(response$levels, response$levels)
  data.frame(
    value,
    density = probabilities(pred)[1, ],
    interval = ifelse(covers(hd_region(pred, level), value), 1, NA),
    is_point_mass = FALSE,
    row.names = NULL
  )
}

# The x scale of a density plot, or NULL for ggplot2's default.
make_response_axis <- function(response, panel_count) UseMethod("make_response_axis")

#' @export
make_response_axis.metatrees_response <- function(response, panel_count) NULL

#' @export
make_response_axis.response_categorical <- function(response, panel_count) {
  make_level_axis(response$levels, panel_count)
}

# The position of each observation on that scale.
get_axis_values <- function(response, y) UseMethod("get_axis_values")

#' @export
get_axis_values.metatrees_response <- function(response, y) y[, 1]

#' @export
get_axis_values.response_categorical <- function(response, y) response$levels[y[, 1]]

# The layers and scales that draw distribution `i` of `pred` below a tree, at x = i, in 0 <= y <= 1.
make_leaf_layers <- function(response, pred) UseMethod("make_leaf_layers")

#' @export
make_leaf_layers.metatrees_response <- function(response, pred) make_leaf_violins(pred)

#' @export
make_leaf_layers.response_categorical <- function(response, pred) make_leaf_bars(pred)
