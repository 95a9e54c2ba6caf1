#' Plots of importance and effects
#'
#' @param object,x A result of [feature_importance()], [average_effect()], [partial_dependence()]
#'   or [row_curves()].
#' @param top The number of predictors to show.
#' @param bands The bands to draw: `"mean"` for the confidence band, `"observation"` for the
#'   prediction band, both, or `NULL`. The ICE curves of more than 12 rows share one panel, without
#'   bands. Two features give a panel for each level of one of them or, if both are numeric, a heat
#'   map that is more transparent where the confidence band is wide.
#' @param ... For `plot()`, passed to `autoplot()`. Otherwise unused.
#' @returns A ggplot object; `plot()` draws it and returns it invisibly.
#' @name plot-effects
#' @examples
#' fit <- metaforest(Ozone ~ Temp + Wind + Month, airquality, trees = 10, seed = 1)
#' autoplot(feature_importance(fit, seed = 1), top = 2)
#' autoplot(partial_dependence(fit, "Wind", seed = 1), bands = "mean")
#' @export
autoplot.feature_importance <- function(object, top = 20, ...) {
  check_no_dots(...)
  top_features <- utils::head(object, check_count(top))
  metric_labels <- c(
    permutation = "Permutation importance",
    evidence = "Log evidence",
    probability = "Inclusion probability"
  )
  bars <- data.frame(
    feature = factor(rep(top_features$feature, length(metric_labels)), rev(top_features$feature)),
    metric = factor(rep(metric_labels, each = nrow(top_features)), metric_labels),
    value = unlist(top_features[names(metric_labels)], use.names = FALSE)
  )
  # A result saved by an earlier version has no standard errors.
  std_errors <- top_features$std_error %||% NA_real_
  error_bars <- bars[bars$metric == metric_labels[["permutation"]], ]
  error_bars$lower <- error_bars$value - std_errors
  error_bars$upper <- error_bars$value + std_errors
  error_bars <- stats::na.omit(error_bars)
  new_plot(stats::na.omit(bars), x = "value", y = "feature") +
    ggplot2::geom_col(fill = plot_colours[["sky"]], width = 0.7) +
    ggplot2::geom_linerange(map_columns(xmin = "lower", xmax = "upper"), error_bars) +
    ggplot2::facet_wrap(~metric, scales = "free_x") +
    ggplot2::scale_x_continuous(n.breaks = 4) +
    ggplot2::scale_y_discrete(labels = function(labels) {
      truncate_text(labels, max_row_label_width)
    }) +
    ggplot2::labs(
      x = "Importance",
      y = "Predictor",
      caption = if (nrow(error_bars) > 0) "Lines: one standard error on each side"
    )
}

#' @rdname plot-effects
#' @export
autoplot.effect_curves <- function(object, bands = c("mean", "observation"), ...) {
  check_no_dots(...)
  if (!all(bands %in% c("mean", "observation"))) {
    abort_metatrees("{.arg bands} must be {.val mean}, {.val observation}, both or `NULL`.")
  }
  curves <- as.data.frame(object)
  features <- attr(object, "feature")
  label <- attr(object, "label")
  if (length(features) == 2) {
    if (!has_few_values(curves$value2)) {
      if (!has_few_values(curves$value)) {
        return(plot_effect_surface(curves, features, label))
      }
      # The second feature defines the panels.
      curves[c("value", "value2")] <- curves[c("value2", "value")]
      features <- rev(features)
    }
    outcome_suffix <- if (has_several_outcomes(curves)) paste0(": ", curves$outcome)
    panels <- paste0(features[2], " = ", curves$value2, outcome_suffix)
  } else {
    has_row_panels <- length(unique(curves$row)) %in% seq_len(max_panel_count)
    panels <- paste0(if (has_row_panels) paste0("Row ", curves$row, ": "), curves$outcome)
  }
  curves$panel <- factor(panels, unique(panels))

  plot <- plot_effect_curves(curves, bands, attr(object, "level")) +
    ggplot2::labs(x = features[1], y = label)
  if (all(panels == label)) {
    return(plot)
  }
  # Class probabilities, which have no prediction band, share a scale. Numeric outcomes do not.
  has_free_scales <- has_several_outcomes(curves) && !anyNA(curves$lower)
  plot + ggplot2::facet_wrap(~panel, scales = if (has_free_scales) "free_y" else "fixed")
}

is_discrete_vector <- function(x) is.factor(x) || is.character(x) || is.logical(x)

has_few_values <- function(values, max_count = 4) {
  is_discrete_vector(values) || length(unique(values)) <= max_count
}

has_several_outcomes <- function(curves) length(unique(curves$outcome)) > 1

plot_effect_curves <- function(curves, bands, level) {
  is_overlaid <- length(unique(curves$row)) > max_panel_count
  if (is_overlaid) {
    bands <- NULL
  }
  curves$curve_id <- curves$row %||% 1
  is_discrete <- is_discrete_vector(curves$value)
  band_fills <- c("New observation" = "#CDE8F8", Mean = plot_colours[["sky"]])
  make_band_layer <- function(band_name, lower, upper) {
    mapping <- map_columns(ymin = lower, ymax = upper, fill = "band")
    data <- cbind(curves, band = factor(band_name, names(band_fills)))
    if (is_discrete) {
      ggplot2::geom_crossbar(mapping, data, colour = NA, width = 0.5)
    } else {
      ggplot2::geom_ribbon(mapping, data)
    }
  }

  plot <- new_plot(curves, x = "value", y = "estimate")
  if ("observation" %in% bands && !anyNA(curves$lower)) {
    plot <- plot + make_band_layer("New observation", "lower", "upper")
  }
  if ("mean" %in% bands) {
    plot <- plot + make_band_layer("Mean", "mean_lower", "mean_upper")
  }
  geom_estimate <- if (is_discrete) ggplot2::geom_point else ggplot2::geom_line
  plot <- plot +
    geom_estimate(
      map_columns(group = "curve_id"),
      colour = plot_colours[["blue"]],
      alpha = if (is_overlaid) 0.3 else 1
    )
  if (is_discrete) {
    plot <- plot + make_level_axis(curves$value, nlevels(curves$panel))
  }
  if (length(bands) > 0) {
    plot <- plot +
      ggplot2::scale_fill_manual(paste(format_percent(level), "band"), values = band_fills) +
      ggplot2::theme(legend.position = "bottom")
  }
  plot
}

# A tile is opaque if its confidence band is at most twice the first decile of the widths. Beyond
# that, its opacity is proportional to the precision of the estimate.
plot_effect_surface <- function(curves, features, label) {
  widths <- curves$mean_upper - curves$mean_lower
  max_opaque_width <- 2 * stats::quantile(widths, 0.1, na.rm = TRUE)
  curves$opacity <- pmin(1, (max_opaque_width / widths)^2, na.rm = TRUE)
  plot <- new_plot(curves, x = "value", y = "value2", fill = "estimate", alpha = "opacity") +
    ggplot2::geom_tile() +
    ggplot2::scale_alpha_identity() +
    ggplot2::scale_fill_viridis_c() +
    ggplot2::labs(
      x = features[1],
      y = features[2],
      fill = label,
      caption = "More transparent where the confidence band is wide"
    )
  if (has_several_outcomes(curves)) plot + ggplot2::facet_wrap(~outcome) else plot
}

#' @rdname plot-effects
#' @export
autoplot.average_effect <- function(object, ...) {
  check_no_dots(...)
  effects <- as.data.frame(object)
  interval_columns <- c("estimate", "lower", "upper")
  key_columns <- setdiff(names(effects), c("n", interval_columns))
  level <- format_percent(attr(object, "level"))
  plot_intervals(effects[interval_columns], effects[key_columns], reference = 0) +
    ggplot2::labs(
      x = paste0(attr(object, "label"), ": average effect and ", level, " confidence interval"),
      subtitle = attr(object, "title")
    )
}

#' @rdname plot-effects
#' @export
plot.average_effect <- function(x, ...) print_autoplot(x, ...)

#' @rdname plot-effects
#' @export
plot.feature_importance <- function(x, ...) print_autoplot(x, ...)

#' @rdname plot-effects
#' @export
plot.effect_curves <- function(x, ...) print_autoplot(x, ...)
