# Calibration plots: predictive distributions against observations `y`, from read_response().

calibration_bin_count <- 10
coverage_plot_levels <- c(0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)

plot_calibration <- function(pred, type, y, level) {
  available_types <- list_calibration_plots(get_response(pred))
  if (!type %in% available_types) {
    abort_metatrees(
      "{.code type = \"{type}\"} is not available for this response.",
      i = "Use {.or {.val {c('density', available_types)}}}."
    )
  }
  is_complete <- stats::complete.cases(y) & !is.na(pred)
  if (!any(is_complete)) {
    abort_metatrees("There are no observations to compare with.")
  }
  pred <- pred[is_complete]
  y <- y[is_complete, , drop = FALSE]
  switch(
    type,
    regions = plot_regions(pred, y, level),
    calibration = plot_survival_calibration(pred, y),
    pit = plot_pit_histogram(pred, y),
    coverage = plot_coverage(pred, y),
    reliability = plot_reliability(pred, y)
  )
}

make_identity_line <- function() ggplot2::geom_abline(linetype = "dashed", colour = "grey40")

plot_regions <- function(pred, y, level) {
  response <- get_response(pred)
  region <- hd_region(pred, level)
  status <- ifelse(covers(region, y[, 1]), "Covered", "Missed")
  status[is_censored(response, y)] <- "Censored"
  status_colours <- c(
    Covered = plot_colours[["sky"]],
    Missed = plot_colours[["vermillion"]],
    Censored = "grey70"
  )
  intervals <- data.frame(
    observed = y[region$row, 1],
    lower = region$lower,
    upper = region$upper,
    status = status[region$row]
  )
  coverage <- compute_region_coverage(response, pred, y, level)$covered
  # Sorted so that the missed intervals are drawn last.
  sorted_intervals <- intervals[order(intervals$status), ]
  plot <- new_plot(
    sorted_intervals,
    x = "observed",
    ymin = "lower",
    ymax = "upper",
    colour = "status"
  ) +
    ggplot2::geom_linerange(alpha = 0.7) +
    make_point_mass_layer(intervals, "observed") +
    make_identity_line() +
    ggplot2::scale_colour_manual(values = status_colours[sort(unique(status))]) +
    ggplot2::labs(
      x = paste("Observed", response$label),
      y = paste(format_percent(level), "region for", response$label),
      colour = NULL,
      subtitle = paste(format_percent(coverage), "covered")
    )
  if (!is.null(response$max_follow_up)) {
    plot <- plot + ggplot2::coord_cartesian(ylim = c(0, response$max_follow_up))
  }
  plot
}

# The empirical cdf of the probability integral transform (PIT), at each of `probabilities`. A point
# mass or a censored time determines its PIT only up to an interval, and is treated as uniform on
# it: the non-randomised PIT of Czado, Gneiting and Held (2009).
compute_pit_cdf <- function(pred, y, probabilities) {
  pit_range <- compute_pit_range(get_response(pred), pred, y)
  lower <- pit_range[, 1]
  upper <- pit_range[, 2]
  weights <- get_score_weights(pred)
  compute_cdf <- function(probability) {
    uniform_cdf <- clamp((probability - lower) / (upper - lower), c(0, 1))
    stats::weighted.mean(ifelse(upper > lower, uniform_cdf, probability >= upper), weights)
  }
  vapply(probabilities, compute_cdf, 1)
}

# Quantiles of the weighted fraction of `pred` for which an event of `event_probability` occurs.
compute_null_fractions <- function(probabilities, pred, event_probability) {
  sample_size <- round(count_effective_observations(pred))
  stats::qbinom(probabilities, sample_size, event_probability) / sample_size
}

plot_pit_histogram <- function(pred, y) {
  bin_count <- calibration_bin_count
  upper_edges <- seq_len(bin_count) / bin_count
  bars <- data.frame(
    pit = upper_edges - 0.5 / bin_count,
    density = bin_count * diff(c(0, compute_pit_cdf(pred, y, upper_edges)))
  )
  null_limits <- bin_count * compute_null_fractions(c(0.025, 0.975), pred, 1 / bin_count)
  new_plot(bars, x = "pit", y = "density") +
    ggplot2::geom_col(fill = plot_colours[["sky"]], width = 0.95 / bin_count) +
    ggplot2::geom_hline(yintercept = 1) +
    ggplot2::geom_hline(yintercept = null_limits, linetype = "dashed", colour = "grey40") +
    ggplot2::labs(
      x = "Predictive cdf at the observation (PIT)",
      y = "Density",
      caption = "Dashed: pointwise 95% limits under perfect calibration"
    )
}

plot_coverage <- function(pred, y) {
  response <- get_response(pred)
  coverages <- lapply(coverage_plot_levels, function(level) {
    compute_region_coverage(response, pred, y, level)
  })
  points <- vctrs::vec_rbind(!!!coverages)
  points$lower <- compute_null_fractions(0.025, pred, points$mass)
  points$upper <- compute_null_fractions(0.975, pred, points$mass)
  new_plot(points, x = "mass", y = "covered") +
    ggplot2::geom_ribbon(map_columns(ymin = "lower", ymax = "upper"), fill = "grey88") +
    make_identity_line() +
    ggplot2::geom_line(colour = plot_colours[["blue"]]) +
    ggplot2::geom_point(colour = plot_colours[["blue"]]) +
    ggplot2::labs(
      x = "Nominal coverage",
      y = "Empirical coverage",
      caption = "Grey: pointwise 95% limits under perfect calibration"
    )
}

# A reliability diagram for the second of two classes, or for each of the most frequent classes.
plot_reliability <- function(pred, y) {
  class_probabilities <- probabilities(pred)
  class_names <- colnames(class_probabilities)
  weights <- get_score_weights(pred)
  class_indices <- if (length(class_names) == 2) {
    2
  } else {
    class_weights <- vapply(seq_along(class_names), function(k) sum(weights[y[, 1] == k]), 1)
    utils::head(order(-class_weights), max_panel_count)
  }
  class_points <- lapply(sort(class_indices), function(k) {
    predicted <- class_probabilities[, k]
    bins <- pmin(floor(calibration_bin_count * predicted), calibration_bin_count - 1)
    sums <- rowsum(weights * cbind(predicted, observed = y[, 1] == k, row_count = 1), bins)
    data.frame(
      class = factor(class_names[k], class_names),
      predicted = sums[, "predicted"] / sums[, "row_count"],
      observed = sums[, "observed"] / sums[, "row_count"],
      row_count = sums[, "row_count"],
      row.names = NULL
    )
  })
  new_plot(vctrs::vec_rbind(!!!class_points), x = "predicted", y = "observed", size = "row_count") +
    make_identity_line() +
    ggplot2::geom_point(colour = plot_colours[["blue"]], alpha = 0.8) +
    ggplot2::facet_wrap(~class) +
    ggplot2::expand_limits(x = 0:1, y = 0:1) +
    ggplot2::scale_x_continuous(breaks = c(0, 0.5, 1), labels = c("0", "0.5", "1")) +
    ggplot2::labs(x = "Predicted probability", y = "Observed frequency", size = "Rows")
}
