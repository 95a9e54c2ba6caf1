# A fit with groups has two forests. The population forest, `model$ensemble`, is calibrated on whole
# groups that it has not seen. The conditional forest, in `model$conditional`, has random intercepts
# (src/core/stacking/random_effects.h), and is calibrated on new rows of the groups that it has
# seen.

conditional_forest_fields <- c(
  "ensemble",
  "held_out",
  "resampling",
  "log_link",
  "level_shifts",
  "variance_components"
)

# Returns the fields of the conditional forest; NULL unless a group has several rows. `model` is not
# yet fitted, and `fit_model` is as for fit_with_best_link().
fit_conditional_forest <- function(model, fit_model) {
  ids <- model$rows$group_ids
  if (is.null(ids) || !any(apply(ids, 2, anyDuplicated) > 0)) {
    return(NULL)
  }
  model$is_conditional <- TRUE
  fitted <- fit_with_best_link(model, fit_model)
  fitted[intersect(conditional_forest_fields, names(fitted))]
}

# The ids of every factor that has random intercepts: the grouping factors, and then each series'
# own seasons. `x` has the features of the rows, and `keys` their keys.
make_intercept_ids <- function(model, x, keys) {
  if (is.null(keys$series_ids)) {
    return(keys$group_ids)
  }
  series <- replace(keys$series_ids, keys$series_ids < 0, NA)
  season_ids <- lapply(find_season_features(model), function(j) {
    (series - 1) * model$level_counts[j] + x[, j]
  })
  do.call(cbind, c(list(keys$group_ids), season_ids))
}

# The indices of the categorical calendar features of the time, such as its weekday.
find_season_features <- function(model) {
  feature <- model$time_axis$feature %||% NA
  if (is.na(feature)) {
    return(integer())
  }
  features <- model$recipe$features
  indices <- find_calendar_features(features, model$recipe$columns[[features$variable[feature]]])
  indices[features$level_counts[indices] > 0]
}

# `model` with the fields of its conditional forest in place of the population forest's.
select_conditional_forest <- function(model) {
  if (is.null(model$conditional)) {
    abort_metatrees(
      "The fit has no random intercepts.",
      i = "Fit it with {.arg groups}, of which at least one has several rows."
    )
  }
  model[names(model$conditional)] <- model$conditional
  model
}

# A data frame with the `variance` of each factor's intercepts, on the scale of the link, for each
# outcome or class. With the identity link, the last row of each is the residual variance.
make_variance_table <- function(model) {
  factors <- model$groups$factors
  season_features <- find_season_features(model)
  series <- model$groups$series
  factor_names <- c(
    vapply(factors, get_factor_name, ""),
    paste(
      get_factor_name(series),
      "by",
      model$recipe$features$name[season_features],
      recycle0 = TRUE
    )
  )
  group_counts <- c(
    lengths(lapply(factors, `[[`, "labels")),
    length(series$labels) * model$level_counts[season_features]
  )
  variances <- matrix(model$conditional$variance_components, length(factor_names) + 1)
  table <- data.frame(
    factor = c(factor_names, "Residual"),
    groups = c(group_counts, NA),
    variance = as.vector(variances),
    sd = sqrt(as.vector(variances))
  )
  if (ncol(variances) > 1) {
    outcomes <- model$response$outcomes %||% model$response$levels
    table <- cbind(outcome = rep(outcomes, each = nrow(variances)), table)
  }
  has_residual <- get_intercept_link(model) %in% c("identity", "log response")
  vctrs::vec_slice(table, has_residual | !is.na(table$groups))
}

get_intercept_link <- function(model) {
  if (isTRUE(model$conditional$log_link$is_active)) {
    return("log response")
  }
  switch(
    model$ensemble$likelihood$name,
    gaussian = "identity",
    poisson = ,
    exponential = ,
    survival = "log rate",
    "log odds"
  )
}

describe_random_intercepts <- function(model) {
  if (!is.null(model$conditional)) {
    descriptions <- vapply(model$groups$factors, FUN.VALUE = "", function(grouping_factor) {
      group_count <- format_quantity(length(grouping_factor$labels), "group")
      paste0(get_factor_name(grouping_factor), " (", group_count, ")")
    })
    paste("Random intercepts:", toString(descriptions))
  }
}
