# Shared by forecasts.R and groups.R: loading data sets, and tables of ratios.

`%||%` <- rlang::`%||%`

load_dataset <- function(name, package) {
  environment <- new.env()
  data(list = name, package = package, envir = environment)
  environment[[name]]
}

# The columns of `scores` that are the names of `headings`, renamed to its values.
select_scores <- function(scores, headings) {
  scores <- scores[, names(headings), drop = FALSE]
  colnames(scores) <- headings
  scores
}

floor_ratios <- function(ratios) pmax(ratios, 0.5)

# Joins two matrices with a row for each data set. Adds rows that summarise the floored `ratios`,
# and one with the means of the `fractions`.
summarise_comparison <- function(ratios, fractions) {
  ratios <- floor_ratios(ratios)
  summaries <- apply(ratios, 2, ratio_summary)
  rbind(
    cbind(ratios, fractions),
    cbind(summaries, matrix(NA, nrow(summaries), ncol(fractions))),
    Mean = c(rep(NA, ncol(ratios)), colMeans(fractions, na.rm = TRUE))
  )
}
