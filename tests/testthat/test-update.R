supplied_leaves <- list(
  linear = normal_gamma_lm(0, 0.5, 3, 1),
  normal = normal_gamma(0, 0.2, 3, 1),
  joint = niw(c(0, 0), 0.2, 6, diag(2) + 1),
  bernoulli = beta_bernoulli(0.5, 0.5),
  categorical = dirichlet_categorical(c(low = 0.5, mid = 0.5, high = 0.5)),
  poisson = gamma_poisson(2, 0.3),
  exponential = gamma_exponential(3, 2),
  survival = gamma_exponential(3, 2),
  ordinal = dirichlet_categorical(c(low = 0.5, mid = 0.5, high = 0.5)),
  binomial = beta_bernoulli(0.5, 0.5)
)

for (family in list_supported_families("metatree")) {
  test_that(paste("sequential updates equal a batch update for", family), {
    data <- simulate_mixed_data(90)
    fit <- fit_family(fit_functions$metatree, family, data[1:40, ])
    suppressMessages({
      batch_fit <- update_posterior(fit, data[41:90, ])
      intermediate_fit <- update_posterior(fit, data[41:60, ])
      sequential_fit <- update_posterior(intermediate_fit, data[61:90, ])
    })
    expect_close(
      summarise_predictions(sequential_fit, data),
      summarise_predictions(batch_fit, data)
    )
    expect_close(
      log_evidence(fit, data[41:60, ]) + log_evidence(intermediate_fit, data[61:90, ]),
      log_evidence(fit, data[41:90, ])
    )
    expect_near(
      log_evidence(fit, data[41, ]),
      assess(predictive(fit, data[41, ]))$log_density,
      0.01
    )

    structures <- list(
      tree_split("a", 0.5, tree_split("f", "red")),
      tree_split("b", 0, right = tree_split("a", 0.4))
    )
    fit_structures <- function(rows, ...) {
      metatree(
        make_family_formula(family),
        data[rows, ],
        leaf = supplied_leaves[[family]],
        structures = structures,
        ...
      )
    }
    expect_close(
      summarise_predictions(update_posterior(fit_structures(1:20), data[21:90, ]), data),
      summarise_predictions(fit_structures(1:90), data)
    )
    expect_close(
      log_evidence(fit_structures(1:20, weights = rep(1:2, 10))),
      log_evidence(fit_structures(rep(1:20, rep(1:2, 10))))
    )
  })
}

# simulate() draws no censoring times, class order or trial counts from a prior, so the composite
# families would repeat the cases of their supplied leaves.
for (family in setdiff(list_supported_families("metatree"), composite_families)) {
  test_that(paste("regions and mean intervals cover on data from the prior for", family), {
    skip_on_cran()
    x <- simulate_mixed_data(50)[c("a", "b", "f")]
    prior <- tree_prior(2)
    data_sets <- simulate(prior, 150, seed = 1, newdata = x, leaf = supplied_leaves[[family]])
    get_responses <- function(data_sets, set_index, rows) {
      if (family == "joint") data_sets[rows, set_index, ] else data_sets[[set_index]][rows]
    }
    results <- vapply(
      1:150,
      function(set_index) {
        # With weights near zero, the test rows affect only the thresholds, as in the simulation.
        fit <- suppressWarnings(metatree(
          x,
          get_responses(data_sets, set_index, 1:50),
          leaf = supplied_leaves[[family]],
          prior = prior,
          weights = rep(c(1, 1e-9), c(40, 10)),
          control = mcmc_control(20, 25, 4),
          seed = set_index
        ))
        region <- hd_region(predictive(fit, x[41:50, ]), 0.8)
        mean_interval <- if (!family %in% c("joint", "categorical")) {
          predict(fit, x[41:50, ], interval = "confidence", level = 0.8)
        }
        truth <- get_responses(attr(data_sets, "mean"), set_index, 41:50)
        c(
          mean(covers(region, get_responses(data_sets, set_index, 41:50))) - sum(region$mass) / 10,
          if (is.null(mean_interval)) {
            0
          } else {
            mean(truth > mean_interval[, "lwr"] & truth < mean_interval[, "upr"]) - 0.8
          }
        )
      },
      numeric(2)
    )
    expect_near(mean(results[1, ]), 0, 0.035)
    expect_near(mean(results[2, ]), 0, 0.06)
  })
}

test_that("collapsed weights are reported", {
  data <- simulate_friedman_data(2000, 5)
  fit <- metatree(y ~ ., data[1:40, ], seed = 1)
  expect_message(updated <- update_posterior(fit, data[-(1:40), ]), class = "metatrees_collapsed")
  expect_output(print(updated), "Refit")
  expect_metatrees_error(
    update_posterior(fit_functions$metaforest(y ~ ., data[1:40, ]), data),
    "cannot be updated"
  )
})

test_that("trees from the prior split as often as it says, on the features it allows", {
  x <- simulate_mixed_data()[c("a", "b", "f")]
  data_sets <- simulate(
    tree_prior(1, 0.6, feature_weights = c(a = 3, f = 0)),
    2000,
    seed = 1,
    newdata = x,
    leaf = normal_gamma(0, 1, 3, 1)
  )
  roots <- vapply(attr(data_sets, "trees"), function(tree) tree$feature %||% "none", "")
  expect_near(
    proportions(table(factor(roots, c("none", "a", "b", "f")))),
    c(0.4, 0.45, 0.15, 0),
    0.03
  )
  expect_gt(
    ks.test(cdf(predictive(normal_gamma(0, 1, 3, 1)), unlist(data_sets[1, ])), "punif")$p.value,
    1e-3
  )
})

test_that("the rows of a simulated data set share parameters and have the predictive marginals", {
  fit <- metatree(dist ~ speed, cars[1:6, ], seed = 1)
  newdata <- data.frame(speed = c(30, 30))
  data_sets <- as.matrix(simulate(fit, 3000, seed = 1, newdata = newdata))
  expect_gt(cor(data_sets[1, ], data_sets[2, ], method = "spearman"), 0.5)
  expect_gt(ks.test(cdf(predictive(fit, newdata)[1], data_sets[1, ]), "punif")$p.value, 1e-3)
  expect_lt(
    abs(cor(t(simulate(predictive(fit, newdata), 3000, seed = 1)), method = "spearman")[2]),
    0.06
  )
})
