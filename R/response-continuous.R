# One real-valued outcome. Its support may have bounds, point masses or a discrete set of values.

# A longer list of support values is abbreviated by print().
max_printed_support_values <- 7

# Several real-valued outcomes have the same `type`, since they have the same leaf families.
#' @export
get_class_hierarchy.response_continuous <- function(response) {
  if (is.null(response$outcomes)) {
    c("continuous", "gaussian", "univariate")
  } else {
    c("multivariate", "gaussian")
  }
}

#' @export
record_encoding.response_continuous <- function(response, values, levels) {
  if (NCOL(values) > 1) record_outcome_names(response, values) else NextMethod()
}

#' @export
fit_support.response_continuous <- function(response, rows, support, infer) {
  check_support(support, rows$y[, 1])
  if (infer || !is.null(support)) {
    response$support <- make_stated_support(support)
  }
  response
}

#' @export
screen_response.response_continuous <- function(response, model, bounds) {
  screened <- screen_outliers(model, model$rows$y)
  model <- screened$model
  if (!is.null(model$leaf$conjugate_prior)) {
    return(model)
  }
  pilot <- screened$pilots[[1]]
  y <- model$rows$y[, 1]
  distinct <- summarise_identical_rows(model)
  is_kept <- !distinct$first_rows %in% which(model$rows$is_outlier %||% FALSE)
  histogram <- tabulate_values(
    y[distinct$first_rows[is_kept]],
    distinct$observation_counts[is_kept]
  )
  support <- infer_support(histogram, pilot, bounds)
  model$response$support <- support
  if (model$kind == "metaforest") {
    model$log_link <- propose_link(model, pilot)
    return(model)
  }
  clipped_y <- ifelse(y %in% support$point_masses, y, winsorise_by_pilot(y, pilot))
  winsorise_leaf_responses(model, cbind(clipped_y, deparse.level = 0))
}

#' @export
supports_noise_mixture.response_continuous <- function(response) TRUE

#' @export
describe_support.response_continuous <- function(response) {
  support <- response$support
  bounds <- c(`at least` = support$lower, `at most` = support$upper)
  bounds <- bounds[is.finite(bounds)]
  clauses <- c(
    if (length(bounds) == 2) {
      paste("from", format_support_values(bounds[1]), "to", format_support_values(bounds[2]))
    } else {
      paste(names(bounds), format_support_values(bounds))
    },
    if (isTRUE(support$spacing > 0)) {
      describe_lattice(support)
    } else if (length(support$support_points) > 0) {
      paste("takes the values", format_support_list(support$support_points))
    },
    if (length(support$point_masses) > 0) {
      paste("has point mass at", format_support_list(support$point_masses))
    }
  )
  if (length(clauses) > 0) paste0("Support: ", paste(clauses, collapse = "; "))
}

describe_lattice <- function(support) {
  points <- support$support_points
  if (all(is.finite(c(support$lower, support$upper)))) {
    return(paste("takes the values", format_support_list(points)))
  }
  origin <- points[which.min(abs(points))]
  steps <- origin / support$spacing
  spacing <- format_support_values(support$spacing)
  if (abs(steps - round(steps)) > lattice_rule$tolerance) {
    paste("in steps of", spacing, "from", format_support_values(origin))
  } else if (spacing == "1") {
    "whole numbers"
  } else {
    paste("multiples of", spacing)
  }
}

format_support_values <- function(values) vapply(values, format, "", digits = 6)

format_support_list <- function(values) {
  if (length(values) <= max_printed_support_values) {
    return(toString(format_support_values(values)))
  }
  toString(c(format_support_values(values[1:3]), "...", format_support_values(max(values))))
}
