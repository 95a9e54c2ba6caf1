# Cheaper approximations of a meta-tree, from subsamples of its weighted tree structures.

# Returns `model` with `count` structures drawn by systematic resampling. A forest, or a meta-tree
# with at most 1.5 times that many structures, is unchanged.
thin_structures <- function(model, count) {
  if (!has_more_structures(model, 1.5 * count)) {
    return(model)
  }
  model$tree_sets <- extract_tree_sets_cpp(model, count_structure_draws(model, count, 0.5), NULL)
  add_checksum(model)
}

# Returns `subsample_count` meta-trees of `tree_count` pruned trees each, drawn from the posterior.
# Together they are one systematic sample, so their mean prediction is close to that of `model`.
# Returns NULL if `model` has too few structures for that to be cheaper. Only the imputation of
# missing values reads the training rows, so all but one are dropped unless `imputes`.
make_structure_subsamples <- function(model, subsample_count, tree_count, imputes = TRUE) {
  if (!has_more_structures(model, 2 * tree_count)) {
    return(NULL)
  }
  template <- if (imputes) model else slice_model(model, 1)
  lapply(draw_permutation_cpp(subsample_count, 1), function(index) {
    counts <- count_structure_draws(model, tree_count, (index - 0.5) / subsample_count)
    add_checksum(replace(template, "tree_sets", list(extract_tree_sets_cpp(model, counts, index))))
  })
}

# How often each structure occurs in a systematic sample of `count` at `offset`, which is in (0, 1).
count_structure_draws <- function(model, count, offset) {
  weights <- get_structure_values(model, "weight")
  positions <- (seq_len(count) - 1 + offset) / count
  tabulate(1 + findInterval(positions, cumsum(proportions(weights))), length(weights))
}

has_more_structures <- function(model, count) {
  model$kind == "metatree" && sum(get_structure_values(model, "weight") > 0) > count
}
