# Random problems with a known truth. Usage: Rscript bench/generative.R [FIRST_ID LAST_ID].
# The default ids take about 5 minutes on two cores.
source("bench/report.R")
`%||%` <- rlang::`%||%`
source("tests/testthat/helper-generative.R")

read_ids <- function() {
  limits <- commandArgs(trailingOnly = TRUE)
  if (length(limits) == 0) {
    limits <- strsplit(Sys.getenv("METATREES_GENERATIVE_IDS", "1001 1448"), " +")[[1]]
  }
  if (length(limits) != 2 || !all(grepl("^[1-9][0-9]{0,8}$", limits))) {
    stop("The first and the last id must be two positive integers, not: ", toString(limits))
  }
  seq(as.integer(limits[1]), as.integer(limits[2]))
}

# A row for each model. An error counts as a failed check.
run_problem <- function(id) {
  problem <- draw_generative_problem(id)
  models <- get_generative_models(problem)
  failures <- vapply(models, FUN.VALUE = "", function(model) {
    tryCatch(
      toString(find_failed_checks(run_generative_checks(problem, model))),
      error = function(error) {
        message("Id ", id, ", ", model, ": ", conditionMessage(error))
        "error"
      }
    )
  })
  data.frame(problem$spec[c("id", "response", "design")], model = models, failures)
}

summarise_failures <- function(results) {
  counts <- table(unlist(strsplit(results$failures, ", ")))
  data.frame(
    Model = results$model[1],
    Response = results$response[1],
    Problems = nrow(results),
    Failing = sum(nzchar(results$failures)),
    `Failed checks` = toString(sprintf("%s (%d)", names(counts), counts)),
    check.names = FALSE
  )
}

results <- do.call(rbind, parallel::mclapply(read_ids(), run_problem, mc.preschedule = FALSE))
print(results[nzchar(results$failures), ], row.names = FALSE)
groups <- split(results, results[c("response", "model")], drop = TRUE)
write_section("generative", do.call(rbind, lapply(groups, summarise_failures)))
