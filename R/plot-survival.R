# Predicted survival curves, and their calibration against Kaplan-Meier estimates. `y` has the
# columns time, event indicator and, optionally, entry time.

survival_plot_settings <- list(
  curve_steps = 200,
  calibration_steps = 100,
  # Without a known end of follow-up, curves extend to the largest of these predictive quantiles.
  curve_end_quantile = 0.95,
  # A calibration plot ends at this quantile of the observed times.
  calibration_end_quantile = 0.98,
  min_events_per_risk_group = 25
)

# Element k labels k risk groups.
risk_group_labels <- list(
  "All rows",
  c("Lower", "Higher"),
  c("Low", "Middle", "High"),
  c("Lowest", "Low", "High", "Highest")
)

make_time_grid <- function(end_time, step_count) end_time * (0:step_count) / step_count

make_survival_axes <- function(caption = NULL, legend_title = NULL) {
  list(
    ggplot2::expand_limits(y = 0:1),
    ggplot2::labs(x = "Time", y = "Survival probability", caption = caption, colour = legend_title)
  )
}

# NULL, for ggplot2's default scale, if the palette has too few colours.
make_curve_colour_scale <- function(curve_count) {
  palette <- plot_colours[c("blue", "vermillion", "green", "orange", "purple", "sky")]
  if (curve_count <= length(palette)) {
    ggplot2::scale_colour_manual(values = unname(palette), aesthetics = c("colour", "fill"))
  }
}

# `curve_labels` is a factor with one element per distribution. `y` may be NULL.
plot_survival_curves <- function(pred, curve_labels, y) {
  check_event_time_predictive(pred)
  end_time <- get_response(pred)$max_follow_up %||%
    max(quantile(pred, survival_plot_settings$curve_end_quantile), na.rm = TRUE)
  times <- make_time_grid(end_time, survival_plot_settings$curve_steps)
  points <- data.frame(
    time = rep(times, each = length(pred)),
    survival = c(compute_survival_matrix(pred, times)),
    curve = rep(curve_labels, length(times))
  )
  needs_legend <- function(curve_count) curve_count > 1 && curve_count <= max_panel_count
  plot <- new_plot(points, x = "time", y = "survival", colour = "curve") +
    ggplot2::geom_line(show.legend = needs_legend(length(pred))) +
    make_curve_colour_scale(length(pred)) +
    make_survival_axes()
  if (is.null(y)) {
    return(plot)
  }
  observations <- data.frame(
    time = y[, 1],
    survival = 1 - cdf(vctrs::vec_recycle(pred, nrow(y)), y[, 1]),
    curve = curve_labels,
    status = ifelse(y[, 2] == 1, "Event", "Censored")
  )
  status_shapes <- c(Event = point_shapes[["circle"]], Censored = point_shapes[["cross"]])
  plot <- plot +
    ggplot2::geom_point(
      map_columns(shape = "status"),
      observations[which(observations$time <= end_time), ],
      size = 2.5
    ) +
    ggplot2::scale_shape_manual(NULL, values = status_shapes[sort(unique(observations$status))])
  if (needs_legend(nlevels(curve_labels))) plot else plot + ggplot2::guides(colour = "none")
}

# Rows are divided into equally large groups by their mean predicted survival.
plot_survival_calibration <- function(pred, y) {
  settings <- survival_plot_settings
  y <- add_entry_column(y)
  end_time <- min(
    get_response(pred)$max_follow_up,
    compute_observed_quantiles(y[, 1], pred, settings$calibration_end_quantile)
  )
  times <- make_time_grid(end_time, settings$calibration_steps)
  survival <- compute_survival_matrix(pred, times)
  weights <- get_score_weights(pred)
  event_count <- round(count_effective_observations(pred) * stats::weighted.mean(y[, 2], weights))
  affordable_count <- event_count %/% settings$min_events_per_risk_group
  group_count <- clamp(affordable_count, c(1, length(risk_group_labels)))
  risk_ranks <- rank(-rowMeans(survival), ties.method = "min")
  lower_risk_weights <- cumsum(c(0, weights[order(risk_ranks)]))[risk_ranks]
  group_rows <- split(seq_along(pred), floor(group_count * lower_risk_weights / sum(weights)))
  labels <- risk_group_labels[[length(group_rows)]]
  groups <- lapply(seq_along(group_rows), function(k) {
    rows <- group_rows[[k]]
    label <- factor(labels[k], labels)
    group_weights <- proportions(weights[rows]) * count_effective_observations(pred[rows])
    summarise_risk_group(
      y[rows, , drop = FALSE],
      survival[rows, , drop = FALSE],
      group_weights,
      times,
      label
    )
  })
  curves <- vctrs::vec_rbind(!!!lapply(groups, `[[`, "curves"))
  censored <- vctrs::vec_rbind(!!!lapply(groups, `[[`, "censored"))
  new_plot(curves, x = "time", y = "survival", colour = "curve") +
    ggplot2::geom_ribbon(
      map_columns(ymin = "lower", ymax = "upper", fill = "curve"),
      colour = NA,
      alpha = 0.12,
      show.legend = FALSE
    ) +
    ggplot2::geom_step(map_columns(y = "observed"), linewidth = 0.3) +
    ggplot2::geom_point(
      data = censored,
      shape = point_shapes[["cross"]],
      size = 0.7,
      alpha = 0.4,
      show.legend = FALSE
    ) +
    ggplot2::geom_line(linewidth = 0.9) +
    make_curve_colour_scale(length(groups)) +
    make_survival_axes(
      caption = "Thick: mean prediction. Steps: Kaplan-Meier, with its 95% band. Crosses: censored",
      legend_title = "Predicted risk"
    )
}

# `survival` is a matrix of the group's rows by `times`. Returns its mean and the Kaplan-Meier
# estimate, with a 95% band on the log scale, as `curves`; and the `censored` times on that
# estimate. `weights` sum to the effective sample size.
summarise_risk_group <- function(y, survival, weights, times, label) {
  times <- times[times <= max(y[, 1])]
  kaplan_meier <- compute_kaplan_meier_cpp(y, weights, FALSE)
  observed <- evaluate_survival_curve(kaplan_meier, times)
  log_variance <- c(0, kaplan_meier$variance)[findInterval(times, kaplan_meier$time) + 1]
  band_factor <- exp(1.96 * sqrt(log_variance))
  censoring_times <- y[y[, 2] == 0 & y[, 1] <= max(times), 1]
  list(
    curves = data.frame(
      time = times,
      survival = colSums(proportions(weights) * survival[, seq_along(times), drop = FALSE]),
      observed,
      lower = observed / band_factor,
      upper = ifelse(observed > 0, pmin(observed * band_factor, 1), 0),
      curve = label
    ),
    censored = data.frame(
      time = censoring_times,
      survival = evaluate_survival_curve(kaplan_meier, censoring_times),
      curve = rep(label, length(censoring_times))
    )
  )
}
