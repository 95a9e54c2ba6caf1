# Exact tree posteriors by enumeration, in plain R that shares no code with the package.

# Each factory returns a function that computes a leaf's log marginal likelihood from its row
# indices. The Gaussian leaf has prior mean 0 and identity prior precision.
make_gaussian_log_evidence <- function(x, y, df, scale) {
  function(rows) {
    y <- as.matrix(y)[rows, , drop = FALSE]
    kernel <- diag(length(rows)) + tcrossprod(x[rows, , drop = FALSE])
    half_df <- (df + 1 - seq_len(ncol(y))) / 2
    compute_log_determinant <- function(square_matrix) c(determinant(square_matrix)$modulus)
    sum(lgamma(half_df + length(rows) / 2) - lgamma(half_df)) -
      length(y) / 2 * log(pi) -
      ncol(y) / 2 * compute_log_determinant(kernel) +
      df / 2 * compute_log_determinant(scale) -
      (df + length(rows)) / 2 * compute_log_determinant(scale + crossprod(y, solve(kernel, y)))
  }
}

make_categorical_log_evidence <- function(y, alpha) {
  function(rows) {
    sum(lgamma(alpha + table(y[rows])) - lgamma(alpha)) +
      lgamma(sum(alpha)) -
      lgamma(sum(alpha) + length(rows))
  }
}

make_rate_log_evidence <- function(events, exposure, shape, rate) {
  function(rows) {
    posterior_shape <- shape + sum(events[rows])
    lgamma(posterior_shape) -
      lgamma(shape) +
      shape * log(rate) -
      posterior_shape * log(rate + sum(exposure[rows]))
  }
}

# Every split that the prior allows on `column`, as a logical vector that is TRUE for the `rows`
# that go left. All are equally likely.
enumerate_splits <- function(column, rows, rule) {
  node_values <- column[rows]
  if (is.factor(column)) {
    partitions <- if (nlevels(column) == 2) {
      rbind(c(TRUE, FALSE))
    } else {
      as.matrix(expand.grid(rep(list(c(TRUE, FALSE)), nlevels(column))))
    }
    return(lapply(seq_len(nrow(partitions)), function(i) partitions[i, as.integer(node_values)]))
  }
  unique_values <- sort(unique(node_values))
  compute_within_sum_of_squares <- function(threshold) {
    sum(tapply(unique_values, unique_values >= threshold, function(group) {
      sum((group - mean(group))^2)
    }))
  }
  thresholds <- if (length(unique_values) == 1) {
    unique_values
  } else {
    switch(
      rule,
      midpoint = mean(range(node_values)),
      kmeans = unique_values[-1][which.min(vapply(
        unique_values[-1],
        compute_within_sum_of_squares,
        1
      ))],
      sampled = unique(column[column > min(node_values) & column <= max(node_values)])
    )
  }
  lapply(thresholds, function(threshold) node_values < threshold)
}

# Enumerates every pruned tree. Returns their posterior `probabilities`, the `cooccurrence` matrix
# of probabilities that two rows share a leaf, and the probability and leaf sizes of the MAP tree.
enumerate_trees <- function(x, compute_log_evidence, prior) {
  feature_weights <- proportions(prior$feature_weights %||% rep(1, length(x)))
  enumerate_subtrees <- function(rows, depth) {
    is_terminal <- depth == prior$max_depth ||
      nrow(unique(x[rows, feature_weights > 0, drop = FALSE])) < 2
    mass <- if (length(rows) > 0) exp(compute_log_evidence(rows)) else 1
    trees <- list(list(
      name = ".",
      leaves = list(rows),
      mass = mass * if (is_terminal) 1 else 1 - prior$split_prob
    ))
    for (j in which(feature_weights > 0 & !is_terminal)) {
      splits <- enumerate_splits(x[[j]], rows, prior$threshold)
      for (is_left in splits) {
        if (!is_left[1]) {
          is_left <- !is_left
        }
        right_subtrees <- enumerate_subtrees(rows[!is_left], depth + 1)
        for (left_subtree in enumerate_subtrees(rows[is_left], depth + 1)) {
          trees <- c(
            trees,
            lapply(right_subtrees, function(right_subtree) {
              list(
                name = paste(j, toString(rows[is_left]), left_subtree$name, right_subtree$name),
                leaves = c(left_subtree$leaves, right_subtree$leaves),
                mass = prior$split_prob *
                  feature_weights[j] /
                  length(splits) *
                  left_subtree$mass *
                  right_subtree$mass
              )
            })
          )
        }
      }
    }
    trees
  }
  trees <- enumerate_subtrees(seq_len(nrow(x)), 0)
  mass <- proportions(extract_field(trees, "mass"))
  cooccurrence <- matrix(0, nrow(x), nrow(x))
  for (i in seq_along(trees)) {
    for (rows in trees[[i]]$leaves) {
      cooccurrence[rows, rows] <- cooccurrence[rows, rows] + mass[i]
    }
  }
  tree_probabilities <- tapply(mass, extract_field(trees, "name"), sum)
  modal_tree <- trees[[match(names(which.max(tree_probabilities)), extract_field(trees, "name"))]]
  list(
    probabilities = tree_probabilities,
    cooccurrence = cooccurrence,
    map_probability = max(tree_probabilities),
    map_leaf_sizes = sort(lengths(modal_tree$leaves))
  )
}

# The posterior probability under `fit` that each pair of training rows shares a leaf. All
# structures descend together, one depth at a time. Factors must have fewer than 31 levels.
compute_leaf_cooccurrence <- function(fit) {
  model <- fit$model
  cooccurrence <- matrix(0, nrow(model$x), nrow(model$x))
  for (tree_set in model$tree_sets) {
    nodes <- read_nodes_cpp(tree_set, NULL)
    indices <- tree_set$roots + 1
    mass <- tree_set$weight
    has_row <- matrix(TRUE, length(indices), nrow(model$x))
    while (length(indices) > 0) {
      split_mass <- mass * nodes$split_prob[indices]
      cooccurrence <- cooccurrence + crossprod(has_row, has_row * (mass - split_mass))
      is_split <- split_mass > 0
      indices <- indices[is_split]
      has_row <- has_row[is_split, , drop = FALSE]
      values <- t(model$x)[nodes$feature[indices], , drop = FALSE]
      is_left <- values < nodes$threshold[indices]
      has_mask <- model$level_counts[nodes$feature[indices]] > 2
      masks <- tree_set$level_masks[nodes$threshold[indices[has_mask]] + 1]
      is_left[has_mask, ] <- bitwAnd(masks, as.integer(2^values[has_mask, ])) != 0
      indices <- c(nodes$left[indices], nodes$right[indices])
      mass <- rep(split_mass[is_split], 2)
      has_row <- rbind(has_row & is_left, has_row & !is_left)
    }
  }
  cooccurrence
}

tiny_data <- data.frame(
  a = c(0.1, 0.35, 0.35, 1.2, 1.9, 4.3, 1.2, 0.1, 4.3),
  b = c(2, 0, 7, 7, 3, 0, 2, 3, 2.2),
  f = factor(c(1, 2, 3, 1, 2, 3, 3, 2, 1)),
  y = c(-1.2, 0.3, 1.5, -0.4, 1.1, 2.4, 1.9, -0.6, 0.2),
  z = c(0.5, 0.1, -1, 0.9, -0.3, -2, -1.1, 0.4, 0.8),
  count = c(0, 2, 5, 1, 3, 9, 6, 0, 1),
  event = c(1, 1, 0, 1, 1, 0, 1, 1, 1)
)
