# Snapshots use fixed tree structures, so that they do not depend on the vector kernel.
fit_fixed_tree <- function(family, ...) {
  splits <- tree_split("a", 0.5, tree_split("f", "red"), tree_split("b", 0))
  fit_family(metatree, family, simulate_mixed_data(200), structures = list(splits), seed = 1, ...)
}

plot_functions <- local({
  newdata <- simulate_mixed_data(40, seed = 2)
  predict_family <- function(family) predictive(fit_fixed_tree(family), newdata)
  prior <- niw(c(3, 70), 1, 4, diag(2))
  list(
    density = function() autoplot(predict_family("linear"), rows = 1:2),
    counts = function() autoplot(predict_family("poisson"), rows = 1:2),
    classes = function() autoplot(predict_family("categorical"), rows = 1:2),
    joint = function() autoplot(predict_family("joint"), rows = 1),
    regions = function() autoplot(predict_family("linear"), "regions"),
    pit = function() autoplot(predict_family("linear"), "pit"),
    coverage = function() autoplot(predict_family("exponential"), "coverage"),
    reliability = function() autoplot(predict_family("bernoulli"), "reliability"),
    pieces = function() autoplot(hd_region(predict_family("linear")[1:5])),
    parameters = function() autoplot(update_posterior(prior, faithful), 1:2),
    path = function() autoplot(posterior_path(prior, faithful), 1:2, t = 1:10 * 20),
    tree = function() autoplot(map_tree(fit_fixed_tree("normal"))),
    class_tree = function() autoplot(map_tree(fit_fixed_tree("categorical"))),
    importance = function() autoplot(feature_importance(fit_fixed_tree("linear"), seed = 1)),
    dependence = function() autoplot(partial_dependence(fit_fixed_tree("linear"), "f", seed = 1)),
    curves = function() autoplot(row_curves(fit_fixed_tree("linear"), "a", newdata[1:2, ])),
    chains = function() plot_chains()
  )
})

plot_chains <- function() {
  control <- mcmc_control(5, 10, chains = 2)
  autoplot(metatree(count ~ spray, InsectSprays, leaf = "poisson", control = control, seed = 1))
}

for (name in names(plot_functions)) {
  test_that(paste("the", name, "plot builds and matches its snapshot"), {
    # A skip would otherwise delete the file, which vdiffr names with hyphens.
    announce_snapshot_file(name = paste0(chartr("_", "-", name), ".svg"))
    plot <- plot_functions[[name]]()
    expect_s3_class(plot, "ggplot")
    expect_silent(ggplot2::ggplot_build(plot))
    skip_if_not_installed("vdiffr")
    skip_if_not(packageVersion("ggplot2")[, 1:2] == "3.4", "Snapshots are of ggplot2 3.4")
    vdiffr::expect_doppelganger(name, plot)
  })
}

test_that("the shaded area is the highest-density region", {
  pred <- make_mixture("student", c(0.5, 0.5), cbind(c(30, -5, 1), c(30, 5, 1)))
  shaded <- ggplot2::layer_data(autoplot(pred, level = 0.8), 1)
  region <- hd_region(pred, 0.8)
  expect_close(unlist(tapply(shaded$x, shaded$group, range)), rbind(region$lower, region$upper))
})

test_that("a joint contour follows the region's boundary for heavy tails", {
  pred <- predictive(niw(c(0, 0), 1, 2, diag(2)))
  contour <- ggplot2::layer_data(autoplot(pred), 1)
  expect_near(
    density(pred, cbind(contour$x, contour$y), log = TRUE),
    rep(hd_region(pred)$log_density, nrow(contour)),
    0.01
  )
})

test_that("a deep tree is collapsed, and labels are not evaluated", {
  data <- simulate_friedman_data(400, 5)
  data$`a {b} %s` <- ifelse(data$x4 > 0.5, strrep("long label ", 9), "x^2 + {stop()}")
  tree <- map_tree(fit_functions$metatree(y ~ . - x4, data, leaf = "normal"))
  expect_gt(sum(tree$nodes$leaf), 6)
  expect_output(print(tree), "a {b} %s = x^2 + {stop()}", fixed = TRUE)
  expect_length(unique(ggplot2::layer_data(autoplot(tree, max_leaves = 6), 1)$group), 6)
})

test_each_model("plot() draws a fit and its predictions", function(fit_model, family) {
  withr::local_pdf(NULL)
  model <- fit_model()
  expect_s3_class(plot(model), "ggplot")
  expect_s3_class(plot(predictive(model)[1:2]), "ggplot")
})
