# Speed beside the fastest peer for each job, in one run.
source("bench/report.R")
source("bench/problems.R")
source("bench/methods.R")
set.seed(1)
rows <- NULL
compare <- function(work, peer, ours, theirs) {
  rows <<- rbind(
    rows,
    data.frame(
      Work = work,
      Peer = peer,
      `Ours, s` = ours,
      `Peer, s` = theirs,
      `Times faster` = theirs / ours,
      check.names = FALSE
    )
  )
}

published <- quote({
  fit <- metatree(
    progression ~ . - set,
    data$train,
    leaf = normal_gamma_lm(0, 1, 2.1, 1),
    prior = tree_prior(10, 0.75, "midpoint"),
    control = mcmc_control(100, 500, chains = 1, temperatures = 8, max_keep = 0.9),
    threads = 1
  )
  hd_region(predictive(fit, data$test))
})
source("tests/testthat/helper-reference.R")
data <- load_standardised_diabetes()
memory <- do.call(extra_memory, list(call("<-", quote(data), data), published))[["extra"]]
compare(
  paste0("Published diabetes call and 221 regions (", round(memory), " MB)"),
  "BayesML 0.3.1, not rerun",
  seconds(eval(published)),
  450
)

for (d in c(2, 10, 50)) {
  scale <- 0.5^abs(outer(1:d, 1:d, "-"))
  x <- rmvstudent(1e7 / d, numeric(d), scale, 5)
  compare(
    paste("`rmvstudent()`, 1e7 numbers, D =", d),
    "mvnfast",
    seconds(rmvstudent(1e7 / d, numeric(d), scale, 5)),
    seconds(mvnfast::rmvt(1e7 / d, numeric(d), scale, 5))
  )
  compare(
    paste("`dmvstudent()`, 1e7 numbers, D =", d),
    "mvnfast",
    seconds(dmvstudent(x, numeric(d), scale, 5)),
    seconds(mvnfast::dmvt(x, numeric(d), scale, 5))
  )
}

x <- matrix(rnorm(1e7), ncol = 10)
prior <- niw(numeric(10), 1, 12, diag(10))
compare(
  "`update_posterior(niw)`, 1e6 x 10",
  "`cov()`",
  seconds(update_posterior(prior, x)),
  seconds(cov(x))
)

path_in_r <- function(x, mean = c(0, 0), kappa = 1, df = 2, scale = diag(2)) {
  path <- vector("list", nrow(x))
  for (t in seq_len(nrow(x))) {
    gap <- x[t, ] - mean
    scale <- scale + kappa / (kappa + 1) * tcrossprod(gap)
    kappa <- kappa + 1
    mean <- mean + gap / kappa
    path[[t]] <- list(mean = mean, kappa = kappa, df = df + t, scale = scale)
  }
  path
}
x <- x[1:5000, 1:2]
prior <- niw(c(0, 0), 1, 2, diag(2))
compare(
  "`posterior_path()`, 5,000 rows",
  "a plain R loop",
  seconds(posterior_path(prior, x)),
  seconds(path_in_r(x))
)
compare(
  "`rinvwishart()`, 10,000 draws, D = 2",
  "`MCMCpack::riwish()` in a loop",
  seconds(rinvwishart(1e4, 5, diag(2))),
  seconds(
    for (i in 1:1e4) {
      MCMCpack::riwish(5, diag(2))
    }
  )
)

write_section("speed", rows)
