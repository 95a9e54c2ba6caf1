#' Plots of models
#'
#' A conjugate model shows the marginal density of each parameter with its highest-density region. A
#' [posterior_path()] shows each parameter's posterior mean and credible band against the number of
#' rows. A [metatree()] shows a trace plot of its chains, its
#' [maximum a posteriori tree][autoplot.map_tree] or its [feature_importance()]. A [metaforest()]
#' shows its importance, or a [calibration plot][plot-predictive] of its [held_out()] predictions.
#'
#' @param object,x A conjugate model, a path or a fit.
#' @param terms The [parameters][marginal] to show; by default the first 12.
#' @param level The probability inside each region or band.
#' @param truth For a path, the true value of each term, to draw as a line.
#' @param t For a path, the steps to show; by default up to 300 of them.
#' @param type The kind of plot: for a meta-tree `"chains"`, `"tree"` or `"importance"`; for a
#'   forest `"coverage"`, `"regions"`, `"pit"`, `"reliability"` or `"importance"`.
#' @param ... For a fit, passed to the plot that `type` names. For `plot()`, passed to `autoplot()`.
#' @returns A ggplot object; `plot()` draws it and returns it invisibly.
#' @name plot-models
#' @examples
#' prior <- normal_gamma(0, 0.01, 1, 1)
#' autoplot(update_posterior(prior, faithful$eruptions))
#' autoplot(posterior_path(prior, faithful$eruptions), "mean", t = 5:100)
#' plot(metatree(dist ~ speed, cars, seed = 1))
#' @export
autoplot.conjugate_model <- function(object, terms = NULL, level = 0.95, ...) {
  check_no_dots(...)
  terms <- select_plot_terms(check_known_dimensions(object), terms)
  marginals <- lapply(terms, function(term) marginal(object, term))
  plot_densities(marginals, factor(terms, terms), check_level(level)) +
    ggplot2::facet_wrap(~panel, scales = "free") +
    ggplot2::labs(x = "Value")
}

# Resolves `terms`, which are names, indices or NULL, to the names of parameters of `model`.
select_plot_terms <- function(model, terms) {
  terms <- terms %||% utils::head(stats::na.omit(get_term_names(model)), max_panel_count)
  unique(vapply(terms, match_term, "", model = model, USE.NAMES = FALSE))
}

max_path_plot_steps <- 300

#' @rdname plot-models
#' @export
autoplot.posterior_path <- function(
  object,
  terms = NULL,
  level = 0.95,
  truth = NULL,
  t = NULL,
  ...
) {
  check_no_dots(...)
  terms <- select_plot_terms(object[[0]], terms)
  if (!is.null(truth) && length(check_numbers(truth)) != length(terms)) {
    abort_metatrees("{.arg truth} must have a value for each of {.val {terms}}.")
  }
  step_count <- length(object)
  steps <- t %||%
    unique(round(seq(min(1, step_count), step_count, length.out = max_path_plot_steps)))
  summaries <- as.data.frame(object, level = level, t = steps)
  summaries$term <- factor(summaries$term, terms)
  summaries <- summaries[!is.na(summaries$term) & is.finite(summaries$estimate), ]
  truth_layer <- if (!is.null(truth)) {
    ggplot2::geom_hline(
      map_columns(yintercept = "truth"),
      data.frame(term = factor(terms, terms), truth = unname(truth)),
      colour = plot_colours[["vermillion"]],
      linetype = "dashed"
    )
  }
  new_plot(summaries, x = "t", y = "estimate") +
    ggplot2::geom_ribbon(
      map_columns(ymin = "lower", ymax = "upper"),
      fill = plot_colours[["sky"]],
      alpha = 0.5
    ) +
    ggplot2::geom_line(colour = plot_colours[["blue"]]) +
    truth_layer +
    ggplot2::facet_wrap(~term, scales = "free_y") +
    ggplot2::scale_x_continuous(n.breaks = 4) +
    ggplot2::labs(
      x = "Number of rows",
      y = paste("Posterior mean and", format_percent(level), "interval"),
      caption = if (!is.null(truth)) "Dashed: the true value"
    )
}

#' @rdname plot-models
#' @export
autoplot.metatree <- function(object, type = NULL, ...) {
  trace <- get_model(object)$chains$trace
  default_type <- if (is.null(trace)) "tree" else "chains"
  type <- check_choice(type %||% default_type, c("chains", "tree", "importance"), "type")
  if (type == "tree") {
    return(autoplot(map_tree(object), ...))
  }
  if (type == "importance") {
    return(autoplot(feature_importance(object, seed = 1), ...))
  }
  check_no_dots(...)
  if (is.null(trace)) {
    abort_metatrees("A fit to supplied structures has no chains.")
  }
  plot_trace(trace, summary(object)$rhat)
}

# `trace` is a matrix of log likelihoods, draws by chains.
plot_trace <- function(trace, rhat) {
  draws <- data.frame(draw = c(row(trace)), chain = factor(col(trace)), value = c(trace))
  new_plot(draws, x = "draw", y = "value", colour = "chain") +
    ggplot2::geom_line() +
    ggplot2::scale_colour_viridis_d(end = 0.9) +
    ggplot2::labs(
      x = "Draw",
      y = "Log likelihood",
      colour = "Chain",
      subtitle = paste("R-hat", round(rhat, 2))
    )
}

#' @rdname plot-models
#' @export
autoplot.metaforest <- function(object, type = NULL, ...) {
  available_types <- list_calibration_plots(get_model(object)$response)
  default_type <- intersect(c("reliability", "coverage"), available_types)[1]
  types <- c("coverage", "regions", "pit", "reliability", "importance")
  type <- check_choice(type %||% default_type, types, "type")
  if (type == "importance") {
    autoplot(feature_importance(object, seed = 1), ...)
  } else {
    autoplot(held_out(object), type, ...) + ggplot2::labs(subtitle = "Out-of-fold predictions")
  }
}

#' @rdname plot-models
#' @export
plot.conjugate_model <- function(x, ...) print_autoplot(x, ...)

#' @rdname plot-models
#' @export
plot.posterior_path <- function(x, ...) print_autoplot(x, ...)

#' @rdname plot-models
#' @export
plot.metatrees_fit <- function(x, ...) print_autoplot(x, ...)
