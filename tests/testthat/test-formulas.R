simulate_formula_data <- function(row_count = 120, seed = 1) {
  data <- simulate_mixed_data(row_count, seed)
  withr::local_seed(seed)
  data$g <- sample(c("b", "A", "C"), row_count, TRUE)
  data$o <- ordered(sample(c("low", "mid", "high"), row_count, TRUE), c("low", "mid", "high"))
  data$incomplete <- factor(sample(c("u", "v", NA), row_count, TRUE))
  data$explicit_na <- addNA(data$incomplete)
  data$sum_coded <- factor(sample(1:4, row_count, TRUE))
  contrasts(data$sum_coded) <- contr.sum(4)
  data$reduced_contrasts <- factor(sample(1:4, row_count, TRUE))
  contrasts(data$reduced_contrasts, 2) <- contr.poly(4)
  data$day <- as.Date("1970-01-01") + sample(100, row_count, TRUE)
  data$span <- as.difftime(runif(row_count), units = "hours")
  data$m <- cbind(p = rnorm(row_count), q = rnorm(row_count))
  data$`odd name` <- rnorm(row_count)
  data
}

flat_prior <- normal_gamma_lm(0, 1e-12, 1, 1)
power <- 2

formulas <- c(
  y ~ 1,
  y ~ a - 1,
  y ~ 0 + f,
  y ~ 0 + f + g,
  y ~ g,
  y ~ o,
  y ~ flag * a,
  y ~ f * g,
  y ~ b:a + a,
  y ~ g:f + f,
  y ~ f / a,
  y ~ a %in% f,
  y ~ f:a - 1,
  y ~ (a + b + f)^2 - a:b,
  y ~ a * b * f,
  y ~ C(f, sum),
  y ~ C(f, helmert) * a,
  y ~ C(o, treatment),
  y ~ C(f, contr.treatment, base = 2),
  y ~ C(o, poly, 1),
  y ~ sum_coded,
  y ~ sum_coded:a + reduced_contrasts,
  y ~ addNA(incomplete),
  y ~ explicit_na * a,
  y ~ relevel(f, "red"),
  y ~ factor(count > 1),
  y ~ interaction(f, flag),
  y ~ as.numeric(o),
  y ~ cut(a, c(0, 0.3, 0.6, 1)),
  y ~ poly(a, 3) + poly(b, 1),
  y ~ poly(a, b, degree = 2),
  y ~ poly(a, 2, raw = TRUE):f,
  y ~ splines::ns(a, 3),
  y ~ splines::bs(a, df = 5, Boundary.knots = 0:1),
  y ~ scale(a) + scale(b, scale = FALSE),
  y ~ I(a^power) + log(a) + I(b > 0),
  y ~ I(a > 0.5 | flag),
  y ~ ifelse(flag, a, b) + pmin(a, 0.5),
  y ~ sapply(a, function(v) max(v, 0.5)),
  y ~ m + `odd name`,
  y ~ m[, 2] * f,
  y ~ day + span,
  log(duration) ~ a,
  scale(y) ~ a,
  I(y - a) ~ b
)

for (formula in formulas) {
  test_that(paste(deparse1(formula), "is interpreted as by lm()"), {
    data <- simulate_formula_data()
    newdata <- simulate_formula_data(60, seed = 2)[1:4, ]
    reference <- lm(formula, data)
    post <- update_posterior(flat_prior, data, formula)
    expect_equal(post$mean, coef(reference), tolerance = 1e-6)
    expect_near(fitted(post), fitted(reference), 1e-6)
    expected <- suppressWarnings(predict(reference, newdata))
    expect_near(mean(predictive(post, newdata)), expected, 1e-6)
    expect_near(mean(predictive(post, newdata[2, ])), expected[2], 1e-6)
  })
}

test_that("the contrasts option is stored with the terms", {
  withr::with_options(list(contrasts = c("contr.sum", "contr.helmert")), {
    reference <- lm(breaks ~ wool * tension, warpbreaks)
    post <- update_posterior(flat_prior, warpbreaks, breaks ~ wool * tension)
  })
  expect_equal(post$mean, coef(reference))
  expect_near(mean(predictive(post, warpbreaks)), fitted(reference), 1e-6)
})

test_that("a scaled response keeps the first batch's centre and scale", {
  first_batch <- cars[1:25, ]
  prescaled_data <- transform(cars, z = (dist - mean(first_batch$dist)) / sd(first_batch$dist))
  expected <- update_posterior(flat_prior, prescaled_data, z ~ speed)
  for (formula in c(
    scale(dist) ~ speed,
    base::scale(dist, TRUE, TRUE) ~ speed,
    as.numeric(scale(dist)) ~ speed,
    I((dist - mean(dist)) / sd(dist)) ~ speed
  )) {
    post <- update_posterior(update_posterior(flat_prior, first_batch, formula), cars[26:50, ])
    expect_equal(post$mean, expected$mean)
    expect_equal(
      assess(predictive(post, cars[50, ])),
      assess(predictive(expected, prescaled_data[50, ]))
    )
  }
  for (fit_function in fit_functions) {
    pred <- predictive(fit_function(scale(dist) ~ speed, first_batch), cars[49:50, ])
    expect_equal(assess(pred), assess(pred, prescaled_data$z[49:50]))
  }
})

test_that("no term makes a row's prediction depend on other rows", {
  data <- simulate_formula_data()
  formula <- y ~ I(a - mean(a)) +
    I(scale(b)^2) +
    as.numeric(f) +
    as.numeric(span) +
    cut(z, quantile(z), include.lowest = TRUE) +
    cut(count, 2)
  recoded <- transform(data[3, ], f = as.character(f), span = `units<-`(span, "mins"))
  fits <- lapply(fit_functions, function(fit_function) fit_function(formula, data))
  for (fit in c(fits, list(update_posterior(flat_prior, data, formula)))) {
    expect_equal(mean(predictive(fit, recoded)), mean(predictive(fit, data))[3])
  }
})

test_that("an unsupported grouping term raises an error that suggests a random intercept", {
  for (formula in c(
    weight ~ (Time || Chick),
    weight ~ Time | Chick,
    weight ~ Time + (Time | Chick),
    weight ~ Time + survival::cluster(Chick),
    weight ~ Time + Error(Chick)
  )) {
    for (fit_function in fit_functions) {
      expect_metatrees_error(fit_function(formula, ChickWeight), "\\(1 \\| (Chick|id)\\)")
    }
  }
  formula <- weight ~ Time + (1 | Chick)
  expect_metatrees_error(metatree(formula, ChickWeight), "metaforest")
  expect_metatrees_error(update_posterior(flat_prior, ChickWeight, formula), "metaforest")
  expect_metatrees_error(metaforest(weight ~ Time * (1 | Chick), ChickWeight), "interaction")
})

test_that("a saved fit calls a package's current function", {
  skip_on_cran()
  library_path <- withr::local_tempdir()
  install_test_package <- function(code) {
    source_directory <- file.path(withr::local_tempdir(), "squaring")
    dir.create(file.path(source_directory, "R"), recursive = TRUE)
    writeLines(c("Package: squaring", "Version: 1.0"), file.path(source_directory, "DESCRIPTION"))
    writeLines("export(square)", file.path(source_directory, "NAMESPACE"))
    writeLines(code, file.path(source_directory, "R", "square.R"))
    install.packages(
      source_directory,
      library_path,
      NULL,
      type = "source",
      quiet = TRUE,
      INSTALL_opts = "--no-test-load"
    )
  }
  install_test_package(c("square <- function(x) old_helper(x)", "old_helper <- function(x) x^2"))
  package <- "squaring" # R CMD check would treat a literal package name as a dependency.
  square <- getExportedValue(loadNamespace(package, library_path), "square")
  renamed <- square
  wrapper <- function(x) square(x)
  formulas <- c(dist ~ square(speed), dist ~ renamed(speed), dist ~ wrapper(speed))
  saved <- serialize(lapply(formulas, update_posterior, prior = flat_prior, data = cars), NULL)
  legacy_recipe <- list(env = list2env(list(square = square), parent = globalenv()))
  legacy_recipe <- serialize(legacy_recipe, NULL)
  unloadNamespace("squaring")

  install_test_package(c("square <- function(x) new_helper(x)", "new_helper <- function(x) x * x"))
  withr::local_libpaths(library_path, "prefix")
  withr::defer(unloadNamespace("squaring"))
  for (post in unserialize(saved)) {
    expect_near(mean(predictive(post, cars)), fitted(lm(dist ~ I(speed^2), cars)), 1e-6)
  }
  expect_identical(rebind_saved_functions(unserialize(legacy_recipe))$env$square(3), 9)
})

test_that("accented labels from read.csv() fit in any order", {
  skip_if_not(l10n_info()[["UTF-8"]])
  file <- withr::local_tempfile()
  towns <- rep(c("Besan\u00e7on", "\u00c9vry", "Lyon"), 20)
  writeLines(c("ville,y", paste0(towns, ",", rep(1:3, 20) + sin(1:60) / 10)), file)
  for (data in list(read.csv(file), read.csv(file, stringsAsFactors = TRUE))) {
    for (fit_function in fit_functions) {
      expect_near(predict(fit_function(y ~ ville, data), data.frame(ville = towns[1:3])), 1:3, 0.2)
      expect_identical(
        as.character(predict(fit_function(ville ~ y, data), data[1:3, ])),
        towns[1:3]
      )
    }
  }
})

# Builds integer64 values from their bytes, so that bit64 is never loaded.
as_integer64 <- function(x) {
  words <- rbind(x %% 2^16, x %/% 2^16 %% 2^16, x %/% 2^32 %% 2^16, x %/% 2^48 %% 2^16)
  words[, is.na(x)] <- c(0, 0, 0, 2^15)
  bytes <- as.raw(rbind(c(words) %% 256, c(words) %/% 256))
  structure(readBin(bytes, "double", length(x), endian = "little"), class = "integer64")
}

test_that("integer64 is accepted wherever numbers are", {
  values <- c(0, 1, -1, 2^31, -2^31, 2^53 - 1, -2^40 - 3, NA)
  expect_identical(from_integer64(as_integer64(values)), values)

  double_data <- transform(cars, speed = speed * 1e10 - 1e11, w = rep(1:2, 25))
  integer64_data <- vctrs::new_data_frame(lapply(double_data, as_integer64))
  for (fit_function in fit_functions) {
    expected <- summarise_predictions(
      fit_function(dist ~ speed, double_data, weights = w),
      double_data
    )
    expect_equal(
      summarise_predictions(
        fit_function(dist ~ speed, integer64_data, weights = w),
        integer64_data
      ),
      expected
    )
    expect_equal(
      summarise_predictions(
        fit_function(integer64_data["speed"], integer64_data$dist, weights = integer64_data$w),
        integer64_data
      ),
      expected
    )
  }
  fit_regression <- function(data) {
    update_posterior(flat_prior, data, log(dist) ~ I(speed / 1e10), weights = w)
  }
  expect_equal(fit_regression(integer64_data), fit_regression(double_data))
  fit_counts <- function(data) update_posterior(gamma_poisson(1, 1), data$dist)
  expect_equal(fit_counts(integer64_data), fit_counts(double_data))
  pred <- predictive(fit_counts(double_data))
  expect_equal(hd_region(integer64_data$dist), hd_region(double_data$dist))
  expect_equal(
    covers(hd_region(pred), integer64_data$dist),
    covers(hd_region(pred), double_data$dist)
  )
  expect_equal(cdf(pred, integer64_data$dist), cdf(pred, double_data$dist))
  expect_equal(assess(pred, integer64_data$dist), assess(pred, double_data$dist))
  expect_equal(
    dmvstudent(integer64_data[2:3], 1:2, diag(2), 3),
    dmvstudent(double_data[2:3], 1:2, diag(2), 3)
  )
  expect_metatrees_error(
    draw_parameters(fit_counts(double_data), as_integer64(3)),
    "`n`.*integer64"
  )
})

test_that("the error for a missing column names the likely cause", {
  fit_regression <- function(data) update_posterior(flat_prior, data, dist ~ log(speed))
  expect_metatrees_error(
    fit_regression(setNames(cars, c("Speed", "dist"))),
    "column speed.*match in case"
  )
  expect_metatrees_error(fit_regression(read.csv(text = "speed;dist\n4;2")), "the correct `sep`")
})
