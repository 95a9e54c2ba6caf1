test_that("fits support the standard S3 methods", {
  for (fit_function in list(metatree, metaforest)) {
    fit <- fit_function(mpg ~ . - cyl, mtcars[1:4], seed = 1)
    expect_equal(fitted(fit) + residuals(fit), mtcars$mpg)
    expect_identical(nobs(fit), 32L)
    expect_identical(deparse(formula(fit)), "mpg ~ disp + hp")
    expect_identical(
      predict(update(fit, . ~ . - hp)),
      predict(fit_function(mpg ~ disp, mtcars, seed = 1))
    )
    expect_identical(dim(simulate(fit, 3)), c(32L, 3L))
    expect_output(print(summary(fit)), "32 rows, 2 predictors")
  }
})

test_that("predictives are vectors that combine across fits", {
  first <- predictive(fit_functions$metatree(dist ~ speed, cars), cars[1:3, ])
  second <- predictive(fit_functions$metaforest(dist ~ speed, cars), cars[4:5, ])
  combined <- c(first, second)
  expect_identical(mean(combined[5:1]), rev(c(mean(first), mean(second))))
  expect_identical(assess(combined), rbind(assess(first), assess(second)))
  expect_identical(
    hd_region(combined[c(4, 1)])$upper,
    c(hd_region(second[1])$upper, hd_region(first[1])$upper)
  )
  expect_identical(is.na(mean(combined[c(1, NA)])), c(FALSE, TRUE))
  first[2] <- second[1]
  expect_identical(mean(first)[2], mean(second)[1])
  expect_identical(
    mean(rbind(data.frame(p = first), data.frame(p = second))$p),
    mean(c(first, second))
  )
  expect_output(print(data.frame(id = 1:5, combined)), "\\[")
  expect_error(c(first, predictive(gamma_poisson(1, 1))), "same kind of response")
  skip_if_not_installed("dplyr")
  table <- dplyr::bind_rows(dplyr::tibble(p = first), dplyr::tibble(p = second))
  expect_identical(dplyr::mutate(table, average = mean(p))$average, mean(c(first, second)))
  expect_output(print(table), "<pred>")
})

test_that("evaluation points may be a scalar, a vector, a matrix or a grid", {
  pred <- predictive(fit_functions$metatree(dist ~ speed, cars), cars[c(1, 50), ])
  grid <- cdf(pred, grid = c(10, 50, 90))
  expect_identical(cdf(pred, 50), grid[, 2])
  expect_identical(cdf(pred, c(10, 90)), grid[c(1, 6)])
  expect_identical(cdf(pred, rbind(c(10, 50), c(50, 90))), rbind(grid[1, 1:2], grid[2, 2:3]))
  expect_metatrees_error(cdf(pred, 1:3), "use `grid`")
})

test_that("tidiers return tibbles that match predict() and residuals()", {
  post <- update_posterior(normal_gamma_lm(0, 1e-8, 1, 1), cars, dist ~ speed)
  expect_close(tidy(post)$estimate[1:2], coef(lm(dist ~ speed, cars)), 1e-6)
  expect_identical(glance(post)$nobs, 50)
  for (fit_function in fit_functions) {
    fit <- fit_function(dist ~ speed, cars)
    table <- augment(fit, cars)
    expect_s3_class(table, "tbl_df")
    expect_equal(
      unname(as.matrix(table[c(".fitted", ".lower", ".upper")])),
      unname(predict(fit, interval = "prediction"))
    )
    expect_equal(table$.resid, residuals(fit))
    expect_identical(c(nrow(glance(fit)), nrow(tidy(fit))), c(1L, 1L))
    expect_named(
      augment(fit_function(Species ~ ., iris)),
      c(".fitted", paste0(".prob_", levels(iris$Species)), ".predictive")
    )
  }
})

test_that("attaching the package masks nothing", {
  packages <- c(
    "base",
    "stats",
    "utils",
    "graphics",
    "dplyr",
    "ggplot2",
    "tibble",
    "parsnip",
    "tune",
    "rsample",
    "workflows",
    "posterior",
    "loo"
  )
  for (package in Filter(rlang::is_installed, packages)) {
    common_exports <- intersect(getNamespaceExports("metatrees"), getNamespaceExports(package))
    expect_identical(
      Filter(
        function(name) {
          !identical(getExportedValue(package, name), getExportedValue("metatrees", name))
        },
        common_exports
      ),
      character()
    )
  }
})

test_that("a data frame of predictives has a short str() and a summary()", {
  pred <- predictive(fit_functions$metaforest(I(1e4 * dist) ~ speed, cars))
  expect_length(capture.output(str(data.frame(cars, pred))), 4)
  expect_equal(summary(pred)[["Max."]], max(median(pred)))
  expect_identical(ncol(summary(data.frame(cars, pred))), 3L)
  expect_no_match(format(pred), "e+", fixed = TRUE)
  classes <- predictive(fit_functions$metatree(Species ~ ., iris))
  expect_near(summary(classes), rep(1 / 3, 3), 0.02)
})

test_that("an unsupported method raises an error that names the alternative", {
  fit <- fit_functions$metaforest(dist ~ speed, cars)
  expect_metatrees_error(coef(fit), "local_slopes")
  expect_metatrees_error(quantile(fit), "predictive\\(fit, newdata\\)")
  expect_metatrees_error(assess(fit), "not a fit from `metaforest")
})

test_that("a large tree prints collapsed to `max_leaves`, and otherwise in full", {
  tree <- map_tree(metatree(Species ~ ., iris, seed = 1))
  expect_output(print(tree, max_leaves = 2), "leaves, collapsed.*max_leaves")
  expect_identical(sum(grepl("->", capture.output(tree))), sum(tree$nodes$leaf))
})

test_each_model(
  "the standard methods return one value per row",
  function(fit_model, family) {
    fit <- fit_model()
    expect_identical(nobs(fit), 80L)
    expect_identical(NROW(fitted(fit)), 80L)
    expect_identical(nrow(simulate(fit, 2, seed = 1)), 80L)
    expect_identical(nrow(augment(fit)), 80L)
    expect_identical(c(nrow(glance(fit)), nrow(tidy(fit))), c(1L, 3L))
    expect_output(print(summary(fit)), "80 rows, 3 predictors")
    pred <- predictive(fit)
    expect_identical(
      assess(c(pred[3:4], pred[1:2]))$log_density,
      assess(pred)$log_density[c(3, 4, 1, 2)]
    )
    expect_identical(sum(assess(pred, by = simulate_mixed_data()$f)$n), 80L)
  },
  families = composite_families
)
