# Times with a known shape of hazard, of which 40% are censored.

hazard_shapes <- list(
  weibull = function(x) rweibull(nrow(x), 3, exp(0.6 * x$x1 - 0.4 * x$x2)),
  lognormal = function(x) rlnorm(nrow(x), 1.5 * x$x1 - x$x2, 0.7),
  `lognormal, strong effects` = function(x) rlnorm(nrow(x), 3 * x$x1 - 2 * x$x2, 0.5),
  bathtub = function(x) {
    pmin(rweibull(nrow(x), 0.5, 6 * exp(x$x1)), rweibull(nrow(x), 5, 2 * exp(0.5 * x$x2)))
  },
  crossing = function(x) rweibull(nrow(x), ifelse(x$x1 > 0.5, 3, 0.8), exp(0.4 * x$x2))
)

# `life` is the true time, which a model never sees.
censored_sample <- function(shape, n) {
  x <- as.data.frame(matrix(runif(5 * n), n, dimnames = list(NULL, paste0("x", 1:5))))
  life <- hazard_shapes[[shape]](x)
  end <- rexp(n)
  end <- end * quantile(life / end, 0.6)
  data.frame(time = pmin(life, end), event = as.double(life <= end), life, x)
}

# The shares of new times below and above the central 50% and 90% intervals, and inside the regions.
interval_shares <- function(fitter, shape, seed, n = 1000) {
  set.seed(seed)
  fit <- fitter(survival::Surv(time, event) ~ . - life, censored_sample(shape, n), seed = seed)
  test <- censored_sample(shape, 2000)
  pred <- predictive(fit, test)
  u <- cdf(pred, test$life)
  c(
    below_5 = mean(u < 0.05),
    below_25 = mean(u < 0.25),
    above_75 = mean(u > 0.75),
    above_95 = mean(u > 0.95),
    region_50 = mean(covers(hd_region(pred[1:500], 0.5), test$life[1:500])),
    region_90 = mean(covers(hd_region(pred[1:500], 0.9), test$life[1:500]))
  )
}
