test_each_model(
  "new rows are predicted independently, matching columns by name and levels by label",
  function(fit_model, family) {
    model <- fit_model()
    newdata <- simulate_mixed_data(12, 2)
    newdata$b[3] <- NA
    expected <- summarise_predictions(model, newdata)
    expect_identical(summarise_predictions(model, newdata[3, ]), expected[3, , drop = FALSE])
    # A binomial prediction reads its trial count from the response columns.
    columns <- c("y", "f", "b", "a", if (family == "binomial") c("failures", "successes"))
    expect_identical(summarise_predictions(model, newdata[12:1, columns]), expected[12:1, ])
    expect_identical(
      summarise_predictions(model, transform(newdata, f = as.character(f))),
      expected
    )
    expect_identical(
      summarise_predictions(
        model,
        transform(newdata, f = factor(f, c("red", "none", "green", "blue")))
      ),
      expected
    )
    expect_identical(
      summarise_predictions(model, droplevels(newdata[newdata$f == "red", ])),
      expected[newdata$f == "red", ]
    )
    expect_identical(NROW(predict(model, newdata[0, ])), 0L)
    empty_pred <- predictive(model, newdata[0, ])
    expect_identical(
      c(
        nrow(hd_region(empty_pred)),
        nrow(assess(empty_pred)),
        nrow(simulate(empty_pred, 2)),
        nrow(simulate(model, newdata = newdata[0, ]))
      ),
      integer(4)
    )
  }
)

test_each_model(
  "an unseen level is imputed as a missing value is in a complete column, with one warning",
  function(fit_model, family) {
    model <- fit_model()
    newdata <- data.frame(a = 0.3, b = 0, f = c("Red ", "violet"))
    warnings <- capture_warnings(unseen <- summarise_predictions(model, newdata))
    expect_length(warnings, 1)
    expect_match(warnings, 'f: "Red " \\(did you mean "red"\\?\\), "violet"')
    expect_identical(unseen, summarise_predictions(model, transform(newdata, f = NA)))
  }
)

test_each_model(
  "an unseen level is a mixture over the observed levels, without the missing level",
  families = "linear",
  function(fit_model, family) {
    withr::local_seed(1)
    data <- simulate_mixed_data(240)
    labels <- c("red", "green", "blue")
    for (missing_count in c(6, 150)) {
      for (is_ordered in c(FALSE, TRUE)) {
        codes <- replace(rep(1:3, 80), seq_len(missing_count), NA)
        data$f <- factor(labels[codes], labels, ordered = is_ordered)
        data$y <- ifelse(is.na(codes), 50, codes) + rnorm(240, sd = 0.2)
        if (is_ordered && missing_count < 10) {
          next # Those rows are imputed with the median level.
        }
        newdata <- data.frame(a = 0.5, b = 0, f = c("violet", NA))
        expect_warning(pred <- predictive(fit_model(data), newdata), "mixture over the known")
        expect_near(median(pred)[1], 2, 0.6)
        expect_near(diff(cdf(pred[1], c(0, 1.5, 2.5, 4))), rep(1 / 3, 3), 0.2)
        if (missing_count >= 10) expect_near(mean(pred)[2], 50, 1)
      }
    }
  }
)

test_each_model(
  "an unseen identifier is pooled with the rare levels, not with missing values",
  families = "linear",
  function(fit_model, family) {
    withr::local_seed(1)
    data <- simulate_mixed_data(100)
    data$f <- replace(paste0("id", 1:100), 1:30, NA)
    data$y <- ifelse(is.na(data$f), 50, 2) + rnorm(100)
    newdata <- data.frame(a = 0.5, b = 0, f = c("new", "id40", NA))
    expect_warning(means <- predict(fit_model(data), newdata), class = "metatrees_unseen_level")
    expect_near(means, c(2, 2, 50), 1.5)
  }
)

test_each_model("no row is dropped for a missing predictor", function(fit_model, family) {
  data <- simulate_mixed_data()
  incomplete_data <- data
  incomplete_data$a[1:20] <- incomplete_data$f[15:17] <- incomplete_data$b[17] <- NA
  for (training in list(data, incomplete_data)) {
    model <- fit_model(training)
    expect_identical(nobs(model), 80L)
    expect_finite_predictions(model, incomplete_data)
    expect_finite_predictions(model, data.frame(a = NA, b = NA, f = NA))
  }
})

test_each_model(
  "a missing predictor widens the prediction",
  families = "linear",
  function(fit_model, family) {
    predictive_sd <- summarise_predictions(
      fit_model(simulate_mixed_data(300)),
      data.frame(a = c(0.2, NA), b = 0, f = "red")
    )[, 2]
    expect_gt(predictive_sd[2], 1.5 * predictive_sd[1])
  }
)

test_each_model(
  "missingness is used as a predictor",
  families = "linear",
  function(fit_model, family) {
    data <- simulate_mixed_data(200)
    data$b[1:50] <- NA
    data$y[1:50] <- data$y[1:50] + 10
    expect_near(
      diff(predict(fit_model(data), data.frame(a = 0.2, b = c(0, NA), f = "red"))),
      10,
      1.5
    )
  }
)

test_each_model(
  "errors identify an invalid column and its first invalid row",
  function(fit_model, family) {
    data <- simulate_mixed_data()
    model <- fit_model(data)
    infinite_data <- transform(data, b = replace(b, 7, Inf))
    text_data <- transform(data, b = replace(as.character(b), 4, "1,5"))
    expect_metatrees_error(fit_model(infinite_data), "b has an infinite value: row 7")
    expect_metatrees_error(predict(model, infinite_data), "b has an infinite value: row 7")
    expect_metatrees_error(fit_model(text_data), 'b contains numbers as text: row 4 is "1,5"')
    expect_metatrees_error(predict(model, text_data), "b contains numbers as text: row 4")
    expect_metatrees_error(predict(model, data[-2]), "lacks the column b")
    expect_metatrees_error(fit_model(data[-2]), "lacks the column b")
  }
)

test_each_model(
  "a misspelt argument is an error",
  families = c("linear", composite_families),
  function(fit_model, family) {
    expect_metatrees_error(fit_model(wieghts = 1), "wieghts")
    model <- fit_model()
    pred <- predictive(model)
    methods <- list(
      mean,
      median,
      variance,
      quantile,
      simulate,
      hd_region,
      autoplot,
      function(x, ...) cdf(x, 1, ...),
      function(x, ...) density(x, 1, ...)
    )
    for (call_method in methods) {
      expect_metatrees_error(call_method(pred, levle = 0.9), "levle")
    }
    for (call_method in list(
      predict,
      predictive,
      simulate,
      summary,
      residuals,
      tidy,
      glance,
      augment
    )) {
      expect_metatrees_error(call_method(model, new_data = cars), "new_data")
    }
  }
)

test_that("a missing predictor at a step gives two narrow intervals", {
  withr::local_seed(1)
  data <- data.frame(x = runif(400))
  data$y <- rnorm(400, 20 * (data$x > 0.5))
  for (fit_function in fit_functions) {
    region <- hd_region(predictive(fit_function(y ~ x, data), data.frame(x = NA)))
    expect_near(sum(region$upper - region$lower), 4 * qnorm(0.975), 2)
  }
})
