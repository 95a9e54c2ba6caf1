#' Fitting on a cluster
#'
#' With a `future::plan()` set and `options(metatrees.future = TRUE)`, this work runs on the
#' plan's workers:
#'
#' * the chains of [metatree()];
#' * in [metaforest()], the trees, the folds of boosting, the linear model and the network, and the
#'   whole folds of a nested cross-validation;
#' * predictions, draws, regions and scores of 10,000 rows or more, except totals and joint draws.
#'
#' Each part has its own random stream, so the result is identical to a local one with the same
#' seed, provided that the machines have the same build of the package and the same type of
#' processor.
#'
#' For several machines, install the package on each and name them in the plan:
#'
#' ```r
#' future::plan(future::cluster, workers = c("node1", "node2", "node3"))
#' options(metatrees.future = TRUE)
#' fit <- metaforest(y ~ ., data, trees = 600, threads = 16)
#' ```
#'
#' Every worker receives a copy of the encoded data and runs `threads` threads. A forest's other
#' base learners and its stacking run locally. A meta-tree's chains are synchronised after each
#' round of sampling. If a worker fails, the call raises an error.
#'
#' Conjugate models need no plan: update one prior on each shard of the data, on any machine, and
#' combine the results with [merge_posteriors()].
#'
#' @name metatrees-cluster
#' @returns This page describes an option; there is nothing to call.
#' @examples
#' prior <- normal_gamma_lm(0, 0.01, 1, 1)
#' shards <- split(cars, rep(1:2, 25))
#' merge_posteriors(lapply(shards, update_posterior, prior = prior, formula = dist ~ speed))
NULL

# Seeds, threads, progress bars and cluster workers.

default_thread_count <- 2 # The most that CRAN's policy allows in checks.
progress_bar_resolution <- 1000

# A seed is an integer stored exactly in a double. NULL draws 52 bits from R's generator.
resolve_seed <- function(seed) {
  if (is.null(seed)) {
    return(sum(floor(stats::runif(2) * 2^26) * c(2^26, 1)))
  }
  if (!is_number(seed) || seed != round(seed) || abs(seed) > 2^53) {
    abort_metatrees("{.arg seed} must be a whole number or `NULL`, not {describe_value(seed)}.")
  }
  as.double(seed)
}

resolve_threads <- function(threads = NULL) {
  check_count(
    threads %||% getOption("metatrees.threads", default_thread_count),
    max_value = max_thread_count,
    arg = if (is.null(threads)) "metatrees.threads" else "threads"
  )
}

# The thread count and the progress callback of a C++ call; `task` labels the progress bar. C++
# calls `report` every 0.1 seconds, so a short call creates no bar. cli closes the bar when `frame`
# exits.
make_runtime_options <- function(task, threads = NULL, frame = parent.frame()) {
  force(frame)
  bar_id <- NULL
  report_progress <- function(completed_fraction) {
    if (!rlang::is_interactive()) {
      return()
    }
    total <- progress_bar_resolution
    bar_id <<- bar_id %||% cli::cli_progress_bar(task, total = total, .envir = frame)
    # Reaching the total would close the bar while C++ may still report.
    completed <- min(total - 1, floor(total * completed_fraction))
    cli::cli_progress_update(set = completed, id = bar_id, .envir = frame)
  }
  list(threads = resolve_threads(threads), report = report_progress)
}

# Calls `function_name(indices, <arguments>, <runtime options>)` in the package's namespace.
run_task_batch <- function(indices, function_name, arguments, task, threads) {
  runtime_options <- make_runtime_options(task, threads)
  all_arguments <- c(list(indices), arguments, list(runtime_options))
  do.call(function_name, all_arguments, envir = environment(run_task_batch))
}

uses_future_plan <- function() check_flag(getOption("metatrees.future", FALSE), "metatrees.future")

# The indices 1 to `count`, in a consecutive batch for each worker of the future plan.
divide_among_workers <- function(count) {
  rlang::check_installed("future", "to run on a cluster.")
  worker_count <- min(count, future::nbrOfWorkers())
  vctrs::vec_group_loc(ceiling(as.double(seq_len(count)) * worker_count / count))$loc
}

# Runs the function `function_name` for the indices 1 to `count`, locally or on the workers of a
# future plan, and returns a list with one result per index. Each index has its own random stream,
# so the results do not depend on where it runs.
distribute_tasks <- function(count, function_name, arguments, task, threads) {
  if (!uses_future_plan()) {
    return(run_task_batch(seq_len(count), function_name, arguments, task, threads))
  }
  batches <- divide_among_workers(count)
  rlang::local_options(future.globals.maxSize = Inf)
  submit_batch <- function(indices) {
    future::future(
      quote(do.call(run_task_batch, batch_arguments)),
      substitute = FALSE,
      packages = "metatrees",
      globals = list(
        run_task_batch = run_task_batch,
        batch_arguments = list(indices, function_name, arguments, task, threads)
      )
    )
  }
  futures <- list()
  tryCatch(
    {
      for (indices in batches) {
        futures <- c(futures, list(submit_batch(indices)))
      }
      unlist(lapply(futures, future::value), recursive = FALSE, use.names = FALSE)
    },
    FutureError = function(error) {
      # An uncollected future would stay registered, and make those of the next plan fail.
      lapply(futures, function(future) try(future::value(future), silent = TRUE))
      abort_metatrees(
        "A worker of the future plan failed or died, so the call was aborted.",
        x = "{conditionMessage(error)}",
        i = "Restart the workers with {.fn future::plan}, \\
        or set {.code options(metatrees.future = FALSE)} to run locally."
      )
    }
  )
}
