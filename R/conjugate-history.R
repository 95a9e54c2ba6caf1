# The update history of a conjugate model. With it, merge_posteriors() counts once the updates that
# shards have in common, and a regression can compute its fitted values.
#
# A history is a list of entries, oldest first. An entry has the `ids` of one or more updates, their
# sufficient `statistics`, their total weight `n`, and for a regression their `rows`. Its size is
# bounded: the middle entries are merged, and rows are dropped above `max_history_values`.

# The maximum number of doubles stored as rows (800 kB). Chosen empirically.
max_history_values <- 1e5

set_history <- function(model, history) `attr<-`(model, "history", history)

# A posterior without a stored history has one entry for all its data.
get_history <- function(model) {
  state <- get_state(model)
  attr(model, "history") %||%
    if (state$n > 0) {
      list(list(ids = compute_id(state$statistics), statistics = state$statistics, n = state$n))
    }
}

# A hash of `x` with 15 decimal digits, which a double represents exactly.
compute_id <- function(x) as.numeric(substr(compute_checksum_cpp(x, exact = FALSE), 2, 16))

get_last_update_id <- function(history) {
  if (length(history) > 0) rev(history[[length(history)]]$ids)[1]
}

# A batch whose responses have enough entropy is identified by its content, in any process. Two
# shards can have equal low-entropy batches, such as ten successes, so the ID of such a batch also
# depends on the process and the time.
compute_update_id <- function(history, batch) {
  max_hashed_rows <- 200 # Chosen empirically.
  min_entropy_bits <- 48 # About the size of an ID: 15 digits are 50 bits.
  y <- batch$rows$y[seq_len(min(nrow(batch$rows$y), max_hashed_rows)), 1]
  change_count <- sum(y[-1] != y[-length(y)], na.rm = TRUE)
  entropy_bits <- change_count * log2(max(1, length(unique(y))))
  stamp <- if (entropy_bits < min_entropy_bits) generate_unique_stamp()
  compute_id(list(get_last_update_id(history), y, batch$statistics, stamp))
}

generate_unique_stamp <- local({
  call_count <- 0
  function() {
    call_count <<- call_count + 1
    paste(tempdir(), Sys.getpid(), format(unclass(Sys.time()), digits = 17), call_count)
  }
})

# The first `row_count` rows of a regression's batch, excluding those with zero weight. NULL for
# other models, or if the rows exceed `max_history_values`.
select_history_rows <- function(model, rows, labels, row_count = nrow(rows$y)) {
  column_count <- ncol(rows$inputs) + ncol(rows$y)
  if (!get_state(model)$regression || row_count * column_count > max_history_values) {
    return(NULL)
  }
  indices <- seq_len(row_count)
  weights <- rows$weights[indices] %||% rep(1, row_count)
  indices <- indices[weights > 0]
  list(
    inputs = unname(rows$inputs[indices, , drop = FALSE]),
    y = unname(rows$y[indices, , drop = FALSE]),
    weights = weights[indices],
    labels = labels[indices]
  )
}

extend_history <- function(model, batch) {
  history <- get_history(model)
  entry <- list(
    ids = compute_update_id(history, batch),
    statistics = batch$statistics,
    n = batch$n,
    rows = select_history_rows(model, batch$rows, batch$labels)
  )
  compact_history(model, c(history, list(entry)))
}

# Bounds the size of `history`. Shards usually diverge near its start or its end, so the first and
# last `retained_count` entries are not merged.
compact_history <- function(model, history) {
  max_retained_count <- 16 # Chosen empirically.
  # The history grows to 3 * retained_count + 1 entries, which is at most 4 * retained_count.
  capacity <- max_history_values %/% (4 * length(history[[1]]$statistics))
  retained_count <- max(1, min(max_retained_count, capacity))
  if (length(history) > 3 * retained_count + 1) {
    middle_indices <- (retained_count + 1):(length(history) - retained_count)
    history[[retained_count + 1]] <- merge_history_entries(model, history[middle_indices])
    history <- history[-middle_indices[-1]]
  }
  if (get_state(model)$regression) {
    sizes <- vapply(history, function(entry) length(entry$rows$inputs) + length(entry$rows$y), 1)
    if (sum(sizes) > max_history_values) history <- lapply(history, `[[<-`, "rows", NULL)
  }
  history
}

merge_history_entries <- function(model, entries) {
  get_fields <- function(items, name) lapply(items, `[[`, name)
  rows <- get_fields(entries, "rows")
  list(
    ids = unlist(get_fields(entries, "ids")),
    statistics = rlang::exec(merge_statistics, model, !!!get_fields(entries, "statistics")),
    n = sum(unlist(get_fields(entries, "n"))),
    rows = if (all(lengths(rows) > 0)) {
      list(
        inputs = do.call(rbind, get_fields(rows, "inputs")),
        y = do.call(rbind, get_fields(rows, "y")),
        weights = unlist(get_fields(rows, "weights")),
        labels = unlist(get_fields(rows, "labels"))
      )
    }
  )
}

# Equality of models ignores their update histories.
#' @export
#' @method all.equal conjugate_model
all.equal.conjugate_model <- function(target, current, ...) {
  as_comparable <- function(x) if (inherits(x, "conjugate_model")) unclass(remove_history(x)) else x
  all.equal(as_comparable(target), as_comparable(current), ...)
}

#' @exportS3Method waldo::compare_proxy
compare_proxy.conjugate_model <- function(x, path) list(object = remove_history(x), path = path)

remove_history <- function(model) {
  attr(model, "state") <- get_state(model)
  attr(model, "state")$checksum <- NULL
  set_history(model, NULL)
}
