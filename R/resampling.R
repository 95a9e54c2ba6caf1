# The `groups` and `time` arguments, from which src/core/data/resampling_plan.h chooses the folds.

# The values of `groups` or `time` for the rows of the model.
read_resampling_column <- function(quosure, parsed_call, model, arg) {
  data_mask <- if (rlang::is_dictionaryish(parsed_call$data)) parsed_call$data
  expr <- rlang::quo_get_expr(quosure)
  if (is.symbol(expr) && !exists(as.character(expr), rlang::quo_get_env(quosure))) {
    select_columns(parsed_call$data, as.character(expr), "data") # Reports a missing column.
  }
  values <- rlang::eval_tidy(quosure, data_mask)
  if (is.null(values)) {
    return(NULL)
  }
  row_count <- nrow(model$x) + length(model$omitted_rows)
  if (rlang::is_string(values) && values %in% names(parsed_call$data) && row_count > 1) {
    values <- parsed_call$data[[values]]
  }
  if (!vctrs::vec_is(values) || vctrs::vec_size(values) != row_count) {
    abort_metatrees(
      "{.arg {arg}} must have a value for each of the {row_count} rows, \\
      not {describe_value(values)}.",
      i = "Name a column of the data."
    )
  }
  missing_rows <- setdiff(which(!vctrs::vec_detect_complete(values)), model$omitted_rows)
  if (length(missing_rows) > 0) {
    abort_metatrees(
      "{.arg {arg}} is missing in row {missing_rows[1]}.",
      i = "Fill it in, or leave the row out."
    )
  }
  vctrs::vec_slice(values, setdiff(seq_len(row_count), model$omitted_rows))
}

# One line about the folds that ran; NULL if there were none.
describe_resampling <- function(model) {
  plan <- model$resampling
  fold_count <- if (is.na(plan$fold_count)) "folds" else format_quantity(plan$fold_count, "fold")
  folds <- paste0(fold_count, if (plan$is_nested) ", nested")
  groups <- if (!is.null(model$rows$group)) format_quantity(max(model$rows$group), "group")
  switch(
    plan$method,
    k_fold = paste0("Held out at random (", folds, ")"),
    grouped_k_fold = paste0("Held out by ", groups, " (", folds, ")"),
    grouped_rolling_origin = paste0(
      "Held out forward in time and by ",
      groups,
      " (rolling origin, ",
      folds,
      ")"
    ),
    rolling_origin = paste0(
      "Held out forward in time (rolling origin, ",
      folds,
      ")",
      if (!is.null(groups)) paste("; its", groups, "are series that continue")
    )
  )
}
