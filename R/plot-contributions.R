#' Plots of SHAP values
#'
#' A waterfall plot accumulates one row's contributions from the baseline to its prediction. A
#' beeswarm plot has a point for each row and predictor, coloured by the rank of the predictor's
#' value.
#'
#' @param object,x A result of [contributions()].
#' @param row The row for a waterfall plot. By default, several rows get a beeswarm plot.
#' @param top The number of predictors to show. A waterfall plot sums the others in one bar.
#' @param ... For `plot()`, passed to `autoplot()`. Otherwise unused.
#' @returns A ggplot object; `plot()` draws it and returns it invisibly.
#' @name plot-contributions
#' @examples
#' fit <- metaforest(mpg ~ wt + hp + factor(am), mtcars, trees = 20, seed = 1)
#' shap <- contributions(fit, mtcars)
#' autoplot(shap)
#' autoplot(shap, row = 20)
#' @export
autoplot.contributions <- function(object, row = NULL, top = 10, ...) {
  check_no_dots(...)
  top <- check_count(top)
  if (nrow(object) == 0) {
    abort_metatrees("There are no rows to plot.")
  }
  if (is.null(row) && nrow(object) > 1) {
    return(plot_beeswarm(object, top))
  }
  row <- check_count(row %||% 1, max_value = nrow(object), arg = "row")
  plot_waterfall(object[row, , drop = FALSE], top)
}

#' @rdname plot-contributions
#' @export
plot.contributions <- function(x, ...) print_autoplot(x, ...)

# One row per bar, from the top down, for the single row of `shap`.
make_waterfall_bars <- function(shap, top, half_height = 0.35) {
  all_values <- as.vector(shap)
  # A single remaining predictor is shown by name rather than as "1 others".
  column_count <- if (length(all_values) == top + 1) top + 1 else top
  columns <- utils::head(order(-abs(all_values)), column_count)
  feature_values <- vapply(attr(shap, "data")[columns], format, "", digits = 4)
  feature_names <- truncate_text(colnames(shap)[columns], 25)
  labels <- paste(feature_names, "=", truncate_level_labels(feature_values))
  values <- all_values[columns]
  if (length(columns) < length(all_values)) {
    labels <- c(labels, paste(length(all_values) - length(columns), "others"))
    values <- c(values, sum(all_values[-columns]))
  }
  totals <- attr(shap, "baseline") + c(0, cumsum(values))
  position <- rev(seq_along(values))
  bars <- data.frame(
    position,
    label = labels,
    start = totals[-length(totals)],
    end = totals[-1],
    bottom = position - half_height,
    top = position + half_height,
    next_top = position - (1 - half_height),
    sign = ifelse(values < 0, "negative", "positive"),
    text = paste0(ifelse(values < 0, " ", " +"), format_significant(zapsmall(values, 4)))
  )
  bars$right <- pmax(bars$start, bars$end)
  bars
}

plot_waterfall <- function(shap, top) {
  bars <- make_waterfall_bars(shap, top)
  baseline <- bars$start[1]
  prediction <- bars$end[nrow(bars)]
  new_plot(bars) +
    ggplot2::geom_vline(
      xintercept = c(baseline, prediction),
      linetype = c("dashed", "solid"),
      colour = "grey55"
    ) +
    ggplot2::geom_segment(
      map_columns(x = "end", xend = "end", y = "top", yend = "next_top"),
      colour = "grey55"
    ) +
    ggplot2::geom_rect(
      map_columns(xmin = "start", xmax = "end", ymin = "bottom", ymax = "top", fill = "sign")
    ) +
    ggplot2::geom_text(
      map_columns(x = "right", y = "position", label = "text"),
      hjust = 0,
      size = 3.2
    ) +
    ggplot2::scale_fill_manual(
      values = c(positive = plot_colours[["vermillion"]], negative = plot_colours[["blue"]]),
      guide = "none"
    ) +
    ggplot2::scale_x_continuous(expand = ggplot2::expansion(c(0.04, 0.2))) +
    ggplot2::scale_y_continuous(breaks = bars$position, labels = bars$label, minor_breaks = NULL) +
    ggplot2::labs(
      x = attr(shap, "label"),
      y = NULL,
      subtitle = paste(
        "From a baseline of",
        format_significant(baseline, 4),
        "(dashed) to",
        format_significant(prediction, 4)
      )
    )
}

plot_beeswarm <- function(shap, top) {
  columns <- utils::head(order(-colMeans(abs(shap))), top)
  positions <- rev(seq_along(columns))
  axis_width <- diff(range(shap))
  make_points <- function(column, position) {
    data.frame(
      contribution = shap[, column],
      position = position + compute_beeswarm_offsets(shap[, column], axis_width),
      relative_rank = compute_relative_ranks(attr(shap, "data")[[column]])
    )
  }
  points <- vctrs::vec_rbind(!!!Map(make_points, columns, positions))
  new_plot(points, x = "contribution", y = "position", colour = "relative_rank") +
    ggplot2::geom_vline(xintercept = 0, colour = "grey55") +
    ggplot2::geom_point(size = 1.2, alpha = 0.8) +
    ggplot2::scale_colour_viridis_c(
      "Value",
      option = "plasma",
      end = 0.85,
      na.value = "grey55",
      limits = 0:1,
      breaks = 0:1,
      labels = c("Low", "High")
    ) +
    ggplot2::scale_y_continuous(
      breaks = positions,
      labels = truncate_text(colnames(shap)[columns], max_row_label_width),
      minor_breaks = NULL
    ) +
    ggplot2::labs(
      x = paste0(attr(shap, "label"), ": contribution (SHAP value)"),
      y = NULL,
      caption = if (anyNA(points$relative_rank)) "Grey: an unordered level or a missing value"
    )
}

# Ranks scaled to (0, 1); NA for missing or unordered values.
compute_relative_ranks <- function(values) {
  if (is.character(values) || (is.factor(values) && !is.ordered(values))) {
    return(NA_real_)
  }
  (rank(values, na.last = "keep") - 0.5) / sum(!is.na(values))
}

# Vertical offsets of at most `max_offset`. The axis has `bin_count` bins, and the points in a bin
# alternate above and below the line. Each side has room for at least `min_slots` points.
compute_beeswarm_offsets <- function(
  values,
  axis_width,
  bin_count = 80,
  max_offset = 0.4,
  min_slots = 5
) {
  bins <- if (axis_width > 0) round(bin_count * values / axis_width) else values
  index_in_bin <- stats::ave(values, bins, FUN = seq_along)
  slots <- index_in_bin %/% 2
  max_offset * slots * (-1)^index_in_bin / max(min_slots, slots)
}
