# Random problems with a known truth; see helper-generative.R. bench/generative.R runs many more.

find_generative_id <- function(response, design) {
  which(generative_cases$response == response & generative_cases$design == design)
}

# The checks ---------------------------------------------------------------------------------------

# The evaluations of a predictive that is the true distribution at the parameters `distort(rows)`.
evaluate_distorted_truth <- function(problem, distort = identity) {
  parts <- Filter(length, problem[c("training", "new", "focus")])
  evaluations <- lapply(parts, \(rows) evaluate_truth(problem, distort(rows)))
  evaluations$held_out <- cbind(evaluations$training, index = seq_len(nrow(problem$training)))
  evaluations
}

find_distortion_failures <- function(problem, distort) {
  find_failed_checks(check_generative_problem(problem, evaluate_distorted_truth(problem, distort)))
}

test_that("an id fixes a problem, and leaves the random number generator alone", {
  withr::local_seed(1)
  state <- .Random.seed
  expect_identical(draw_generative_problem(4)$training, draw_generative_problem(4)$training)
  expect_false(identical(draw_generative_problem(4)$new$y, draw_generative_problem(32)$new$y))
  expect_identical(.Random.seed, state)
})

# The true means have not seen the training responses, so only a fit can be held to `balance`.
test_that("the true distribution passes the checks", {
  skip_on_cran()
  for (id in seq_len(nrow(generative_cases))) {
    failures <- find_distortion_failures(draw_generative_problem(id, 300), identity)
    expect_identical(setdiff(failures, "balance"), character(), label = paste("id", id))
  }
})

test_that("each check fails for a wrong predictive", {
  problem <- draw_generative_problem(find_generative_id("counts", "plain"))
  expect_failure_of <- function(check, distort) {
    expect_true(check %in% find_distortion_failures(problem, distort), label = check)
  }
  expect_failure_of("lower_tail", \(rows) transform(rows, eta = eta + 0.4))
  expect_failure_of("upper_tail", \(rows) transform(rows, eta = eta - 0.4))
  expect_failure_of("finite", \(rows) transform(rows, eta = ifelse(x1 < 0.01, -Inf, eta)))
  expect_failure_of("balance", \(rows) transform(rows, eta = eta + 0.2))
  expect_failure_of("deciles", \(rows) transform(rows, eta = 2.5 * eta))
  expect_failure_of("baseline", \(rows) transform(rows, eta = -eta))
  expect_failure_of("oracle", \(rows) transform(rows, eta = 0, dispersion = 0.2))

  # Held-out predictions that have seen their own responses.
  evaluations <- evaluate_distorted_truth(problem)
  leaked_rows <- transform(problem$training, eta = log((y + exp(1 + eta)) / 2) - 1)
  evaluations$held_out$log_density <- evaluate_truth(problem, leaked_rows)$log_density
  expect_gt(
    check_generative_problem(problem, evaluations)[["held_out"]],
    generative_limits[["held_out"]]
  )

  for (design in c("regime", "scales")) {
    problem <- draw_generative_problem(find_generative_id("counts", design))
    expect_failure_of("focus", \(rows) transform(rows, eta = ifelse(is_focus, 0, eta)))
  }
})

# The models ---------------------------------------------------------------------------------------

quick_generative_cases <- utils::read.table(
  header = TRUE,
  text = "
  model      response design
  metaforest counts   regime
  metaforest counts   typos
  metaforest counts   tail
  metaforest counts   offset
  metaforest counts   scales
  metaforest counts   trend
  metaforest binomial trend
  metaforest classes  trend
  metaforest ordered  regime
  metaforest survival regime
  metaforest normal   regime
  metaforest normal   typos
  metaforest normal   tail
  metaforest amounts  scales
  metatree   counts   plain
  metatree   binomial regime
  metatree   classes  plain
  metatree   survival regime
  metatree   normal   regime
  metatree   normal   tail
  "
)

for (case in split(quick_generative_cases, seq_len(nrow(quick_generative_cases)))) {
  id <- find_generative_id(case$response, case$design)
  test_that(sprintf("%s() passes id %d: %s, %s", case$model, id, case$response, case$design), {
    skip_on_cran()
    if (case$response == "survival") {
      skip_if_not_installed("survival")
    }
    statistics <- run_generative_checks(draw_generative_problem(id), case$model)
    expect_identical(find_failed_checks(statistics), character())
  })
}
