# Runs a measurement under this version and under 0.2.0, from the library named by
# METATREES_RELEASE.

# Returns measure(...) for the "new" or the "old" `version`. It runs in a process of its own, on one
# thread, with the functions of report.R, problems.R and this file.
measure_version <- function(version, measure, ...) {
  release_library <- Sys.getenv("METATREES_RELEASE")
  stopifnot(utils::packageVersion("metatrees", release_library) == "0.2.0")
  run_measurement <- function(measure, arguments) {
    for (file in c("report", "problems", "versions")) {
      source(paste0("bench/", file, ".R"))
    }
    suppressMessages(suppressWarnings(do.call(measure, arguments)))
  }
  libraries <- c(if (version == "old") release_library, .libPaths())
  callr::r(run_measurement, list(measure, list(...)), libpath = libraries)
}

measure_versions <- function(measure) {
  lapply(c(new = "new", old = "old"), measure_version, measure)
}

# For each version, a matrix with a row of measure(case) for each of `cases`. The versions
# alternate, because the speed of a shared machine drifts.
measure_cases <- function(cases, measure) {
  versions <- c(new = "new", old = "old")
  results <- lapply(cases, function(case) lapply(versions, measure_version, measure, case))
  names(results) <- cases
  lapply(versions, function(version) t(sapply(results, `[[`, version)))
}

# The processor time of `code`, which is repeated until that is `min_seconds` in all.
measure_cpu_seconds <- function(code, min_seconds = 0) {
  code <- substitute(code)
  frame <- parent.frame()
  get_used_seconds <- function() sum(proc.time()[c("user.self", "sys.self")])
  start <- get_used_seconds()
  run_count <- 0
  while (run_count == 0 || get_used_seconds() - start < min_seconds) {
    eval(code, frame)
    run_count <- run_count + 1
  }
  (get_used_seconds() - start) / run_count
}

# The columns of `results$new`, each followed by its ratio to that of `results$old`, and a last row
# with the ratios' geometric means.
tabulate_version_ratios <- function(results, heading) {
  ratios <- results$new / results$old
  colnames(ratios) <- paste(sub(",.*", "", colnames(ratios)), "over 0.2.0")
  table <- cbind(results$new, ratios)
  table <- rbind(table, `Geometric mean` = c(NA * ratios[1, ], apply(ratios, 2, geometric_mean)))
  by_name(heading, table[, order(rep(seq_len(ncol(ratios)), 2)), drop = FALSE])
}
