#' Plots of predictive distributions
#'
#' Each plot is a ggplot object, so layers, labels and themes can be added to it. `plot()` draws it.
#'
#' | `type` | Shows | If calibrated |
#' |---|---|---|
#' | `"density"` | Each distribution with its region shaded; for two outcomes, the joint region | |
#' | `"regions"` | Each region against its observation | A fraction `level` cross the diagonal |
#' | `"pit"` | A histogram of the probability integral transform (PIT) | Uniform |
#' | `"coverage"` | Empirical against nominal coverage of the regions | On the diagonal |
#' | `"reliability"` | Each class's frequency against its predicted probability | On the diagonal |
#' | `"survival"` | Each row's survival curve, with its event or censoring time | |
#' | `"calibration"` | Mean predicted and Kaplan-Meier survival curves, by risk group | They agree |
#'
#' @param object,x Predictive distributions, or a result of [hd_region()].
#' @param type The kind of plot.
#' @param y The observations; by default those in the `newdata` given to [predictive()], if any.
#'   A single distribution takes any number of them.
#' @param level The probability inside the regions.
#' @param rows For `"density"` and `"survival"`, the elements to show; by default the first nine.
#' @param margins For two outcomes, whether to add a marginal histogram of `y` along each axis.
#' @param by For `"coverage"`, groups as in [assess()]: shows each group's coverage at `level`.
#' @param ... For `plot()`, passed to `autoplot()`. Otherwise unused.
#' @returns A ggplot object; `plot()` returns it invisibly.
#' @name plot-predictive
#' @examples
#' odd <- seq(1, 272, by = 2)
#' pred <- predictive(metaforest(eruptions ~ waiting, faithful[odd, ], seed = 1), faithful[-odd, ])
#' autoplot(pred, rows = 1:4)
#' autoplot(pred, "regions")
#' autoplot(pred, "pit")
#' @export
autoplot.predictive <- function(
  object,
  type = c("density", "regions", "pit", "coverage", "reliability", "survival", "calibration"),
  y = NULL,
  level = 0.95,
  rows = NULL,
  margins = FALSE,
  by = NULL,
  ...
) {
  check_no_dots(...)
  type <- check_choice(type)
  level <- check_level(level)
  if (length(check_predictive(object, "object")) == 0) {
    abort_metatrees("There are no distributions to plot.")
  }
  if (!is.null(by)) {
    check_choice(type, "coverage", "type")
    return(autoplot(assess(object, y, level, by)))
  }
  response <- get_response(object)
  is_calibration_plot <- !type %in% c("density", "survival")
  if (!is.null(y) || is_calibration_plot || has_observed_response(object)) {
    y <- read_observed_response(object, y)
    aligned <- align_observed_response(response, object, y)
    object <- aligned$pred
    y <- aligned$y
  }
  is_single_distribution <- length(object) == 1
  if (is_calibration_plot) {
    pred <- if (is_single_distribution) rep(object, nrow(y)) else object
    return(plot_calibration(pred, type, y, level))
  }

  rows <- select_plot_rows(object, rows)
  labels <- if (rlang::is_dictionaryish(object)) names(object)[rows]
  labels <- labels %||% paste("Row", rows)
  panels <- factor(labels, unique(labels))
  if (!is.null(y) && !is_single_distribution) {
    y <- y[rows, , drop = FALSE]
  }
  if (type == "survival") {
    return(plot_survival_curves(object[rows], panels, y))
  }
  observed <- if (!is.null(y)) data.frame(panel = panels, y = I(y))
  plot <- plot_distributions(response, object[rows], panels, level, observed, margins)
  if (is_single_distribution) plot else plot + ggplot2::facet_wrap(~panel)
}

# Resolves `rows` to indices of elements of `pred` that are not missing.
select_plot_rows <- function(pred, rows, default_count = 9, max_count = 100) {
  available_rows <- which(!is.na(pred))
  rows <- rows %||% utils::head(available_rows, default_count)
  if (
    !is.numeric(rows) || !length(rows) %in% seq_len(max_count) || !all(rows %in% available_rows)
  ) {
    abort_metatrees(
      "{.arg rows} must be up to {max_count} indices of distributions, from 1 to {length(pred)}."
    )
  }
  rows
}

#' @rdname plot-predictive
#' @export
autoplot.hd_region <- function(object, ...) {
  check_no_dots(...)
  if (!is.null(object[["distribution"]])) {
    return(autoplot(object$distribution, level = object$mass[1]))
  }
  label <- attr(object, "response")$label
  if (is.null(object[["class"]])) {
    new_plot(object, x = "row", ymin = "lower", ymax = "upper") +
      ggplot2::geom_errorbar(colour = plot_colours[["blue"]], width = 0.4) +
      make_point_mass_layer(object, "row", colour = plot_colours[["blue"]]) +
      ggplot2::labs(x = "Row", y = label)
  } else {
    new_plot(object, x = "row", y = "class", size = "mass") +
      ggplot2::geom_point(colour = plot_colours[["blue"]]) +
      ggplot2::labs(x = "Row", y = label, size = "Probability")
  }
}

#' @rdname plot-predictive
#' @export
plot.predictive <- function(x, ...) print_autoplot(x, ...)

#' @rdname plot-predictive
#' @export
plot.hd_region <- function(x, ...) print_autoplot(x, ...)
