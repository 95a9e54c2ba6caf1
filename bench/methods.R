# How each method is run and scored. A regression method fits, predicts the mean and the 90%
# interval (the timed part), and returns a function that gives any quantiles.

probs <- seq(0.01, 0.99, by = 0.01)

cpu_seconds <- function(code) sum(system.time(code)[c("user.self", "sys.self")])

# Evaluates `code` in a process that has version 0.1.0, from the library named by METATREES_OLD.
with_old_version <- function(code) {
  library <- Sys.getenv("METATREES_OLD")
  stopifnot(utils::packageVersion("metatrees", library) == "0.1.0")
  callr::r(libpath = c(library, .libPaths()), args = list(code), function(code) {
    for (file in c("report", "problems", "methods")) {
      source(paste0("bench/", file, ".R"))
    }
    predict(metatrees::metaforest(dist ~ speed, cars), cars, interval = "prediction")
    eval(code, globalenv())
  })
}

# For this version and 0.1.0.
both_versions <- function(code) {
  code <- substitute(code)
  predict(metatrees::metaforest(dist ~ speed, cars), cars, interval = "prediction")
  list(new = eval(code, globalenv()), old = with_old_version(code))
}

# For peers that take no missing values: the training median, or a level of their own.
fill_gaps <- function(problem) {
  lapply(problem, function(data) {
    data[] <- Map(
      function(column, seen, gaps) {
        if (is.numeric(column)) {
          return(replace(column, is.na(column), median(seen, na.rm = TRUE)))
        }
        factor(
          replace(as.character(column), is.na(column), "?"),
          c(levels(seen), if (gaps) "?"),
          ordered = is.ordered(seen)
        )
      },
      data,
      problem$train,
      sapply(do.call(rbind, problem), anyNA)
    )
    data
  })
}

predictors <- function(data) data[names(data) != "y"]

dummy_matrices <- function(problem) {
  x <- model.matrix(~ . - 1, rbind(predictors(problem$train), predictors(problem$test)))
  colnames(x) <- paste0("v", seq_len(ncol(x)))
  train <- seq_len(nrow(problem$train))
  list(train = x[train, , drop = FALSE], test = x[-train, , drop = FALSE])
}

from_draws <- function(draws) {
  colMeans(draws)
  quantiles <- function(p) t(apply(draws, 2, quantile, p))
  quantiles(c(0.05, 0.95))
  quantiles
}

run_bart <- function(x, y) {
  dbarts::bart(
    x$train,
    y,
    x$test,
    ntree = 200,
    nskip = 1000,
    ndpost = 1000,
    verbose = FALSE,
    keeptrainfits = FALSE
  )
}

fit_lightgbm_quantile <- function(probability, x, y) {
  settings <- list(objective = "quantile", alpha = probability, num_threads = 1, verbose = -1)
  lightgbm::lgb.train(settings, lightgbm::lgb.Dataset(x, label = y), 200)
}

run_metatrees <- function(fitter) {
  function(problem) {
    fit <- fitter(y ~ ., problem$train, threads = 1)
    predict(fit, problem$test, interval = "prediction", level = 0.9)
    function(p) quantile(metatrees::predictive(fit, problem$test), p)
  }
}

regression_methods <- list(
  metaforest = run_metatrees(function(...) metatrees::metaforest(...)),
  metatree = run_metatrees(function(...) metatrees::metatree(...)),
  dbarts = function(problem) {
    fit <- run_bart(dummy_matrices(fill_gaps(problem)), problem$train$y)
    from_draws(fit$yhat.test + rnorm(length(fit$yhat.test)) * fit$sigma)
  },
  ranger = function(problem) {
    problem <- fill_gaps(problem)
    fit <- ranger::ranger(
      y ~ .,
      problem$train,
      quantreg = TRUE,
      mtry = ceiling((ncol(problem$train) - 1) / 2),
      num.threads = 1,
      respect.unordered.factors = "order",
      verbose = FALSE
    )
    predict(fit, problem$test, num.threads = 1)
    quantiles <- function(p) {
      predict(fit, problem$test, type = "quantiles", quantiles = p, num.threads = 1)$predictions
    }
    quantiles(c(0.05, 0.95))
    quantiles
  },
  # One model per quantile: three are timed, eight more are fitted for the score.
  lightgbm = function(problem) {
    x <- dummy_matrices(fill_gaps(problem))
    one <- function(p) predict(fit_lightgbm_quantile(p, x$train, problem$train$y), x$test)
    timed <- sapply(c(0.05, 0.5, 0.95), one)
    function(p) {
      others <- c(0.01, 0.15, 0.25, 0.375, 0.625, 0.75, 0.85, 0.99)
      knots <- sort(c(0.05, 0.5, 0.95, others))
      t(apply(cbind(timed, sapply(others, one)), 1, function(q) approx(knots, sort(q), p)$y))
    }
  }
)

score_regression <- function(method, problem) {
  seconds <- cpu_seconds(quantiles <- method(problem))
  q <- quantiles(probs)
  y <- problem$test$y
  pinball <- (y - q) * (rep(probs, each = length(y)) - (y < q))
  c(crps = 2 * mean(pinball), coverage = mean(y >= q[, 5] & y <= q[, 95]), seconds = seconds)
}

# A classification method returns probabilities with a column per level.
classification_methods <- list(
  metaforest = function(problem) {
    predict(metatrees::metaforest(y ~ ., problem$train, threads = 1), problem$test, type = "prob")
  }
)

# Probabilities are floored at 0.001 as in the stored scores.
score_classification <- function(method, problem) {
  seconds <- cpu_seconds(p <- method(problem))
  right <- p[cbind(seq_len(nrow(p)), match(problem$test$y, colnames(p)))]
  c(log_loss = -mean(log(pmax(right, 0.001))), seconds = seconds)
}
