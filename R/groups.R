# The grouping factors of a forest, from `groups` and from terms such as `(1 | id)`. A factor is a
# combination of variables. `model$groups` has the key `variables`, the `factors`, and with a time
# the `series`, which is the combination of all variables. Each has the `labels` of its groups.

# Returns a list of factors, each a named list of expressions. `(1 | a / b)` gives `a` and `a:b`.
parse_random_term <- function(term) {
  if (!rlang::is_call(term, "|") || !identical(term[[2]], 1)) {
    abort_metatrees(
      "The term {.code {format_expression(term)}} is not a random intercept.",
      i = "Only terms such as {.code (1 | id)}, {.code (1 | school / class)} and \\
      {.code (1 | person) + (1 | item)} are supported.",
      i = "For a logical 'or', write {.code I(a | b)}."
    )
  }
  if (!is.language(term[[3]]) || "." %in% all.vars(term[[3]])) {
    abort_metatrees(
      "The term {.code {format_expression(term)}} names no grouping variable.",
      i = "Name a column, as in {.code (1 | id)}."
    )
  }
  terms <- stats::terms(stats::as.formula(call("~", term[[3]])))
  variables <- as.list(attr(terms, "variables"))[-1]
  names(variables) <- vapply(variables, format_expression, "")
  lapply(seq_along(attr(terms, "term.labels")), function(j) {
    variables[attr(terms, "factors")[, j] > 0]
  })
}

# Adds `groups`, the keys of R/row-keys.R, and `rows$group`, the groups that folds hold out.
add_groups <- function(model, quosure, parsed_call) {
  factors <- parsed_call$random_factors
  if (!is.null(read_resampling_column(quosure, parsed_call, model, "groups"))) {
    name <- get_column_name(quosure) %||% rlang::as_label(quosure)
    factors <- c(list(rlang::set_names(list(quosure), name)), factors)
  }
  if (length(factors) == 0) {
    return(model)
  }
  quosures <- unlist(factors, recursive = FALSE)
  quosures <- quosures[!duplicated(names(quosures))]
  labels <- Map(
    function(variable, name) {
      arg <- if (identical(variable, quosure)) "groups" else name
      make_group_labels(read_resampling_column(variable, parsed_call, model, arg))
    },
    quosures,
    names(quosures)
  )
  factors <- lapply(unique(lapply(factors, names)), new_grouping_factor, labels)
  ids <- lapply(factors, match_groups, labels)
  check_group_counts(factors)
  # Factors that divide the rows alike have one intercept between them.
  kept <- setdiff(union(find_fold_factor(ids), seq_along(ids)), which(duplicated(ids)))
  model$groups <- list(
    variables = lapply(quosures, function(variable) {
      expr <- rlang::quo_get_expr(variable)
      new_key_variable(expr, rlang::quo_get_env(variable), parsed_call$data)
    }),
    factors = factors[kept],
    series = if (!is.null(model$rows$time)) new_grouping_factor(names(labels), labels)
  )
  keys <- make_group_keys(model$groups, labels)
  model$rows[names(keys)] <- keys
  model$rows$group <- as.integer(keys$group_ids[, 1])
  model$group_column <- model$groups$factors[[1]]$variables[1]
  model
}

# Text that is equal for equal `values`, whether they are numbers, text or a factor. A table gives
# one label for each row.
make_group_labels <- function(values) {
  if (length(dim(values)) == 2) {
    return(combine_labels(lapply(as.data.frame(values), make_group_labels)))
  }
  distinct_values <- vctrs::vec_unique(values)
  labels <- as.character(distinct_values)
  if (is.numeric(values) && !is.object(values)) {
    is_whole <- which(distinct_values == round(distinct_values))
    labels[is_whole] <- sprintf("%.0f", distinct_values[is_whole] + 0)
  }
  labels[is.na(distinct_values)] <- NA
  enc2utf8(labels)[vctrs::vec_match(values, distinct_values)]
}

# The separator is the ASCII unit separator, which is not in printed text.
combine_labels <- function(labels) {
  combined <- do.call(paste, c(unname(labels), sep = "\u001f"))
  replace(combined, Reduce(`|`, lapply(labels, is.na)), NA)
}

new_grouping_factor <- function(variable_names, labels) {
  list(variables = variable_names, labels = unique(combine_labels(labels[variable_names])))
}

get_factor_name <- function(grouping_factor) paste(grouping_factor$variables, collapse = ":")

check_group_counts <- function(factors) {
  for (grouping_factor in factors) {
    if (length(grouping_factor$labels) < 2) {
      abort_metatrees(
        "The grouping factor {.field {get_factor_name(grouping_factor)}} has only one value, \\
        so no group can be held out.",
        i = "Leave it out."
      )
    }
  }
}

# The index of the factor whose groups are held out: the coarsest one that the first is nested in.
find_fold_factor <- function(ids) {
  group_counts <- vapply(ids, max, 1)
  is_outer <- vapply(
    ids,
    function(id) vctrs::vec_unique_count(data.frame(id, ids[[1]])) == group_counts[1],
    NA
  )
  which(is_outer)[which.min(group_counts[is_outer])]
}

# The ids of R/row-keys.R for one factor, from the `labels` of each variable.
match_groups <- function(grouping_factor, labels) {
  labels <- combine_labels(labels[grouping_factor$variables])
  ids <- as.double(match(labels, grouping_factor$labels))
  is_unseen <- is.na(ids) & !is.na(labels)
  unseen_labels <- unique(labels[is_unseen])
  # A double holds 12 hexadecimal digits exactly.
  digits <- substr(vapply(unseen_labels, rlang::hash, ""), 1, 12)
  hashes <- as.double(paste0("0x", digits, recycle0 = TRUE))
  replace(ids, is_unseen, -1 - hashes[match(labels[is_unseen], unseen_labels)])
}

make_group_keys <- function(groups, labels) {
  keys <- list(group_ids = do.call(cbind, lapply(groups$factors, match_groups, labels)))
  keys$series_ids <- if (!is.null(groups$series)) match_groups(groups$series, labels)
  keys
}

encode_groups <- function(groups, newdata) {
  labels <- lapply(groups$variables, function(variable) {
    make_group_labels(evaluate_key_variable(variable, newdata) %||% rep(NA, nrow(newdata)))
  })
  make_group_keys(groups, labels)
}
