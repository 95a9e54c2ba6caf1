test_each_model(
  "rows with a missing response or zero weight are excluded",
  function(fit_model, family) {
    data <- simulate_mixed_data()
    expected <- summarise_predictions(fit_model(data[-(1:3), ]), data)
    expect_equal(
      summarise_predictions(fit_model(data, weights = rep(0:1, c(3, 77))), data),
      expected
    )
    incomplete_data <- data
    incomplete_data[1:3, all.vars(family_responses[[family]])[1]] <- NA
    expect_message(model <- fit_model(incomplete_data), "3 rows with a missing response")
    expect_equal(summarise_predictions(model, data), expected)
    # A binomial prediction reads its trial count from the response columns.
    if (family != "binomial") {
      expect_equal(summarise_predictions(model, incomplete_data), expected)
    }
    expect_metatrees_error(
      fit_model(simulate_mixed_data(), weights = c(1, -1, rep(1, 78))),
      "row 2 is -1"
    )
  }
)

test_each_model("a weight of 2 is equivalent to a repeated row", function(fit_model, family) {
  data <- simulate_mixed_data(200)
  weights <- rep(1:2, 100)
  weighted <- summarise_predictions(fit_model(data, weights = weights), data)
  expanded <- lapply(1:2, function(seed) {
    summarise_predictions(fit_model(data[rep(1:200, weights), ], seed = seed), data)
  })
  expect_lt(
    mean(abs(weighted - expanded[[1]])),
    2.5 * mean(abs(expanded[[2]] - expanded[[1]])) + 0.02
  )
})

test_each_model(
  "every table class gives the same fit",
  families = c("linear", "categorical", composite_families),
  function(fit_model, family) {
    skip_if_not_installed("tibble")
    skip_if_not_installed("data.table")
    data <- simulate_mixed_data()
    expected <- summarise_predictions(fit_model(data), data)
    for (table in list(
      tibble::as_tibble(data),
      data.table::as.data.table(data),
      transform(data, f = as.character(f))
    )) {
      expect_identical(summarise_predictions(fit_model(table), table), expected)
    }
    nonsyntactic_data <- setNames(data, c("my a", "b\u00e9 {b}", "f`x", names(data)[-(1:3)]))
    expect_identical(
      summarise_predictions(
        fit_model(
          nonsyntactic_data[c(
            1:3,
            match(all.vars(family_responses[[family]]), names(nonsyntactic_data))
          )],
          quote(.)
        ),
        nonsyntactic_data
      ),
      expected
    )
  }
)

test_each_model(
  "times, logicals and ordered factors are equivalent to their numeric encodings",
  families = c("linear", composite_families),
  function(fit_model, family) {
    numeric_data <- transform(simulate_mixed_data(), a = round(1000 * a), f = factor(f == "red"))
    expected <- summarise_predictions(fit_model(numeric_data), numeric_data)
    # These dates span under a week, and these times a few hours, so neither has calendar features.
    for (as_time in list(function(x) .Date(x / 1024), .POSIXct, function(x) {
      as.difftime(x, units = "mins")
    })) {
      data <- transform(numeric_data, a = as_time(a), f = as.logical(f))
      model <- fit_model(data)
      expect_identical(summarise_predictions(model, data), expected)
    }

    expect_metatrees_error(predict(model, numeric_data), "was difftime")
    integer_data <- transform(numeric_data, a = as.integer(cut(a, 6)))
    ordered_data <- transform(numeric_data, a = ordered(letters[7 - integer_data$a], letters[6:1]))
    regressors <- if (family == "linear") ~b
    expect_identical(
      summarise_predictions(fit_model(ordered_data, regressors = regressors), ordered_data),
      summarise_predictions(fit_model(integer_data, regressors = regressors), integer_data)
    )
    units(data$a) <- "hours"
    expect_equal(summarise_predictions(model, data), expected, tolerance = 1e-6)
  }
)

for (model_name in names(fit_functions)) {
  fit_function <- fit_functions[[model_name]]

  test_that(paste("the matrix and formula interfaces agree for", model_name), {
    x <- as.matrix(mtcars[-1])
    expected <- predict(fit_function(mpg ~ ., mtcars), mtcars)
    expect_identical(predict(fit_function(x, mtcars$mpg), x[, 10:1]), expected)
    expect_identical(predict(fit_function(x = unname(x), y = mtcars$mpg), unname(x)), expected)
  })

  test_that(paste("formulas are interpreted as in lm() by", model_name), {
    data <- transform(
      simulate_mixed_data()[c("a", "b", "duration")],
      id = 1:80,
      logged = log(duration)
    )
    fit <- fit_function(log(duration) ~ . - id - logged, data)
    expect_identical(predict(fit, data[1:2]), predict(fit_function(logged ~ a + b, data), data))
    expect_output(print(predictive(fit)), "of log(duration)", fixed = TRUE)
    expect_equal(
      assess(predictive(fit, data[1:3, ])),
      assess(predictive(fit, data[1:3, ]), data$logged[1:3])
    )
    expect_equal(
      assess(predictive(fit, data[1:3, ], scale = "response"))$log_density,
      assess(predictive(fit, data[1:3, ]))$log_density - data$logged[1:3]
    )
    polynomial_fit <- fit_function(duration ~ poly(a, 2), data)
    expect_equal(predict(polynomial_fit, data[5, ]), fitted(polynomial_fit)[5])
    fit_in_closure <- function(power) {
      large_object <- numeric(1e6)
      raise_to_power <- function(x) x^power
      fit_function(duration ~ raise_to_power(a), data)
    }
    expect_identical(
      predict(fit_in_closure(2), data),
      predict(fit_function(duration ~ I(a^2), data), data)
    )
    expect_lt(length(serialize(fit_in_closure(2), NULL)), 1e6)
    expect_metatrees_error(fit_function(duration ~ . - idd, data), "lacks the column idd")
  })

  test_that(paste("a dot formula expands to 5,000 columns for", model_name), {
    data <- as.data.frame(withr::with_seed(1, matrix(rnorm(60 * 5000), 60)))
    data$y <- 3 * data$V7 + data$V8 / 10
    expect_gt(cor(predict(fit_function(y ~ ., data[1:50, ]), data[51:60, ]), data$y[51:60]), 0.8)
  })

  test_that(paste("an ID column is not overfitted by", model_name), {
    data <- transform(simulate_mixed_data(600), id = paste0("p", c(1:590, 1:10)))
    compute_crps <- function(formula) {
      mean(
        assess(suppressWarnings(predictive(
          fit_function(formula, data[301:600, ]),
          data[1:300, ]
        )))$crps
      )
    }
    expect_lt(compute_crps(y ~ a + b + f + id), 1.15 * compute_crps(y ~ a + b + f))
  })

  test_that(paste("adjacent doubles are separated by", model_name), {
    data <- data.frame(x = rep(c(1, 1 + 2^-52), 30), y = rep(c(0, 10), 30) + sin(1:60) / 10)
    expect_near(predict(fit_function(y ~ x, data, leaf = "normal"), data[1:2, ]), c(0, 10), 0.5)
  })

  test_that(paste("a two-column integer response requires `leaf` in", model_name), {
    expect_metatrees_error(
      fit_function(cbind(ncases, ncontrols) ~ ., esoph),
      "successes and failures"
    )
    expect_identical(
      dim(predict(fit_function(cbind(ncases, ncontrols) ~ ., esoph, leaf = "linear"))),
      c(88L, 2L)
    )
  })

  test_that(paste("classes keep their levels and their type in", model_name), {
    data <- transform(
      simulate_mixed_data(),
      class = factor(class, c("mid", "none", "low", "high"), c("10", "9", "b", "A"))
    )
    fit <- fit_function(class ~ a + b, data)
    class_probabilities <- predict(fit, data, type = "prob")
    expect_identical(colnames(class_probabilities), c("10", "9", "b", "A"))
    expect_lt(max(class_probabilities[, "9"]), 0.2)
    expect_identical(levels(predict(fit, data)), levels(data$class))
    expect_type(predict(fit_function(flag ~ a, data)), "logical")
  })

  test_that(paste("an error identifies the first invalid response in", model_name), {
    data <- transform(simulate_mixed_data(), count = replace(count, 5, -1))
    expect_metatrees_error(fit_function(count ~ a, data, leaf = "poisson"), "row 5 is -1")
    expect_metatrees_error(fit_function(count ~ a, data, leaf = "exponential"), "row 5 is -1")
    expect_metatrees_error(fit_function(class ~ a, data, leaf = "bernoulli"), "must have 2 classes")
    expect_metatrees_error(fit_function(y ~ a, transform(data, y = replace(y, 9, -Inf))), "row 9")
    expect_warning(
      fit_function(I(1e4 * y) ~ a, data, leaf = normal_gamma(0, 1, 2, 1)),
      "far from the scale"
    )
  })
}

test_each_model("degenerate tables give finite predictions", function(fit_model, family) {
  data <- simulate_mixed_data()
  expect_finite_predictions(
    fit_model(
      transform(data, copy = a, constant_number = 1, constant_label = "x", all_missing = NA),
      quote(a + copy + constant_number + constant_label + all_missing)
    ),
    transform(data, copy = a, constant_number = 2, constant_label = "x", all_missing = 1)
  )
  expect_finite_predictions(
    fit_model(data[c(which(data$flag)[1], which(!data$flag)[1]), ], quote(a + b)),
    data
  )
  expect_finite_predictions(fit_model(data, 1), data)
  constant_response_data <- data
  constant_response_data[-(1:3)] <- data[rep(1, 80), -(1:3)]
  expect_finite_predictions(fit_model(constant_response_data), data)
  wide_data <- cbind(data, w = withr::with_seed(1, matrix(rnorm(2400), 80)))
  expect_finite_predictions(
    fit_model(wide_data[1:12, ], str2lang(paste0("w.", 1:30, collapse = "+"))),
    wide_data
  )
})

test_each_model(
  "predictions are equivariant to the response's scale and offset",
  families = c("linear", "normal", "joint"),
  function(fit_model, family) {
    data <- simulate_mixed_data()
    data[c("y", "z")] <- round(data[c("y", "z")] * 2^20) / 2^20
    expected <- summarise_predictions(fit_model(data), data)
    mean_columns <- seq_len(ncol(expected) / 2)
    for (unit in c(1e-9, 1e9)) {
      expect_near(
        summarise_predictions(fit_model(transform(data, y = y * unit, z = z * unit)), data) / unit,
        expected,
        1e-4
      )
    }
    expect_near(
      summarise_predictions(fit_model(transform(data, y = y + 1e9, z = z + 1e9)), data)[,
        mean_columns
      ] -
        1e9,
      expected[, mean_columns],
      1e-3
    )
  }
)

test_each_model(
  "predictions are invariant to the predictors' scale and offset",
  function(fit_model, family) {
    data <- transform(simulate_mixed_data(), a = round(20 * a))
    rescaled_data <- transform(data, a = a * 1e-7 + 3, b = b * 1e9)
    expect_close(
      summarise_predictions(fit_model(rescaled_data), rescaled_data),
      summarise_predictions(fit_model(data), data),
      1e-3
    )
  }
)

test_that("accented labels are preserved in an ASCII locale", {
  withr::local_locale(LC_CTYPE = "C")
  data <- data.frame(town = rep(c("K\xc3\xb6ln", "Bath"), 20), y = rep(c(0, 10), 20) + sin(1:40))
  expect_near(
    expect_silent(predict(fit_functions$metaforest(y ~ town, data), data[1:2, ])),
    c(0, 10),
    1
  )
  expect_setequal(levels(predict(fit_functions$metatree(town ~ y, data))), data$town)
})

test_that("labels that differ by a non-breaking space give a warning", {
  data <- data.frame(town = c("New\u00a0York", rep(c("New York", "Bath"), 10)), y = sin(1:21))
  expect_warning(fit_functions$metaforest(y ~ town, data), "differ only in case or spaces")
})

test_that("both models count the same independent observations among identical rows", {
  data <- simulate_mixed_data(60)
  factors <- data.frame(f = rep(letters, 20), y = rep(sin(1:26), 20))
  cases <- list(
    list(formula = y ~ a + b, data = data[rep(1:20, 3), ], expected = 20),
    list(formula = y ~ a + b, data = data[rep(1:60, rep(1:3, 20)), ], expected = 360 / 7),
    list(formula = y ~ f, data = factors, expected = 520)
  )
  for (case in cases) {
    model <- get_model(fit_functions$metatree(case$formula, case$data))
    expect_close(count_leaf_observations(model), case$expected)
    unique_rows <- deduplicate_rows(model, seed = 1)
    expect_close(sum(unique_rows$weights %||% length(unique_rows$rows)), case$expected)
  }
})
