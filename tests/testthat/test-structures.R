build_structure <- function(nodes, path = "") {
  node <- nodes[[match(if (path == "") "root" else path, extract_field(nodes, "path"))]]
  if (node$depth < 3) {
    tree_split(
      node$feature,
      node$threshold,
      build_structure(nodes, paste0(path, "L")),
      build_structure(nodes, paste0(path, "R"))
    )
  }
}

expect_fixed_predictions <- function(fit, exact, newdata, grid) {
  pred <- predictive(fit, newdata)
  expect_close(log_evidence(fit), exact$log_marginal_likelihood)
  expect_close(mean(pred), extract_field(exact$predictive, "mean"))
  expect_close(variance(pred), extract_field(exact$predictive, "variance"))
  expect_close(t(density(pred, grid = grid)), extract_field(exact$predictive, "density"))
}

test_that("fixed structures match exact values, node by node", {
  exact <- read_reference("metatree-fixed")
  data <- load_standardised_diabetes()
  expect_close(data$test$bmi[1:5], extract_field(exact$test_rows, "bmi"))
  fit_structures <- function(cases) {
    metatree(
      progression ~ . - set,
      data$train,
      leaf = make_published_leaf(),
      structures = lapply(cases, function(case) build_structure(case$nodes))
    )
  }
  for (case in exact$structures) {
    fit <- fit_structures(list(case))
    expect_fixed_predictions(fit, case, data$test[1:5, ], exact$density_at_y)
    tree_set <- fit$model$tree_sets[[1]]
    for (node in case$nodes) {
      node_index <- tree_set$roots + 1
      path_probability <- 1
      for (step in if (node$depth > 0) strsplit(node$path, "")[[1]]) {
        path_probability <- path_probability * tree_set$split_parameters[2 * node_index]
        node_index <- tree_set$node_indices[4 * node_index - if (step == "L") 2 else 1] + 1
      }
      header <- matrix(
        tree_set$node_models,
        ncol = max(tree_set$node_indices[c(FALSE, FALSE, FALSE, TRUE)]) + 1
      )[
        1:2,
        tree_set$node_indices[4 * node_index] + 1
      ]
      expect_close(header, c(node$n_rows, node$leaf_log_marginal_likelihood))
      expect_close(tree_set$split_parameters[2 * node_index], node$posterior_split_probability)
      expect_close(
        path_probability * (1 - tree_set$split_parameters[2 * node_index]),
        node$posterior_leaf_probability
      )
    }
  }
  combined_fit <- fit_structures(exact$structures)
  expect_fixed_predictions(
    combined_fit,
    exact$both_structures,
    data$test[1:5, ],
    exact$density_at_y
  )
  expect_close(
    structure_weights(combined_fit)$weight,
    unlist(exact$both_structures$posterior_weights)
  )
})

test_that("every enumerated structure matches exact values", {
  exact <- read_reference("metatree-enumerated")
  for (problem in exact$problems) {
    data <- transform(as.data.frame(problem$data), b = factor(b))
    for (case in problem$structures) {
      build_split <- function(path, ...) {
        for (split in case$splits) {
          if (split$path == path) return(tree_split(split$feature, split$threshold, ...))
        }
      }
      fit <- metatree(
        y ~ .,
        data,
        leaf = make_published_leaf(),
        structures = build_split("root", build_split("L"), build_split("R"))
      )
      pred <- predictive(fit, problem$new_points)
      expect_close(log_evidence(fit), case$log_marginal_likelihood)
      expect_close(
        case$prior_probability * exp(log_evidence(fit) - problem$log_evidence),
        case$posterior_probability
      )
      expect_close(
        sort(Filter(
          function(probability) probability > 0,
          fit$model$tree_sets[[1]]$split_parameters[c(FALSE, TRUE)]
        )),
        sort(extract_field(case$splits, "posterior_split_probability"))
      )
      expect_close(
        c(mean(pred), variance(pred), density(pred, grid = exact$density_at_y)),
        unlist(case$predictive)
      )
    }
  }
})

get_leaf_ids <- function(fit) vctrs::vec_group_id(compute_leaf_cooccurrence(fit) > 0.5)

test_that("imported rpart and ranger trees partition the rows as the originals do", {
  skip_if_not_installed("rpart")
  skip_if_not_installed("ranger")
  always_split_prior <- tree_prior(split_prob = 1)
  expect_same_partition <- function(fit, original_leaf_ids) {
    expect_equal(c(get_leaf_ids(fit)), c(vctrs::vec_group_id(original_leaf_ids)))
  }
  tree <- rpart::rpart(Sepal.Width ~ ., iris, cp = 0.005)
  expect_same_partition(
    metatree(Sepal.Width ~ ., iris, prior = always_split_prior, structures = tree),
    tree$where
  )
  for (factors in c("ignore", "order", "partition")) {
    forest <- ranger::ranger(
      Sepal.Width ~ Species + Sepal.Length,
      iris,
      num.trees = 1,
      max.depth = 4,
      mtry = 2,
      seed = 1,
      respect.unordered.factors = factors,
      num.threads = 1
    )
    expect_same_partition(
      metatree(Sepal.Width ~ ., iris, prior = always_split_prior, structures = forest),
      predict(forest, iris, type = "terminalNodes", num.threads = 1)$predictions
    )
  }
})
