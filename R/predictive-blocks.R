# Dividing the rows of a large prediction among the workers of a future plan.

# For fewer rows, sending the fit to the workers takes about as long as predicting.
min_distributed_row_count <- 10000

# Returns a list of `evaluate(source, block, arguments, runtime_options)` for consecutive parts of
# `block`, which is a single part unless the workers evaluate them. A block has `rows` of `source`,
# their `positions` in the predictive vector, which key their random streams, and optionally a
# matrix of `query_values` with one row for all or one for each. `evaluate` must be defined at the
# top level of the package, because its environment is sent to the workers.
map_row_blocks <- function(evaluate, source, block, arguments, task, threads = NULL) {
  row_count <- length(block$rows)
  if (row_count < min_distributed_row_count || is.null(source$model) || !uses_future_plan()) {
    return(list(evaluate(source, block, arguments, make_runtime_options(task, threads))))
  }
  blocks <- lapply(divide_among_workers(row_count), slice_block, block = block)
  task_arguments <- list(blocks, evaluate, source, arguments)
  distribute_tasks(
    length(blocks),
    "evaluate_blocks",
    task_arguments,
    task,
    resolve_threads(threads)
  )
}

slice_block <- function(block, indices) {
  block$rows <- block$rows[indices]
  block$positions <- block$positions[indices]
  if (NROW(block$query_values) > 1) {
    block$query_values <- block$query_values[indices, , drop = FALSE]
  }
  block
}

evaluate_blocks <- function(indices, blocks, evaluate, source, arguments, runtime_options) {
  lapply(blocks[indices], function(block) evaluate(source, block, arguments, runtime_options))
}

# Stacks the matrices of the blocks, without copying a single one.
bind_blocks <- function(results) if (length(results) == 1) results[[1]] else do.call(rbind, results)
