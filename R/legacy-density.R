# Converts the conditional density estimator of format 2, whose parameters were part of `stack`.

convert_conditional_density <- function(stack) {
  list(
    # A constant in the code of format 2.
    hyperparameters = list(min_recalibration_density = 0.3),
    reads_predictions = TRUE,
    features = as.integer(stack[["mate_features"]]),
    encoding = convert_target_encoding(stack[["mate_codes"]]),
    residual_forest = convert_neighbour_forest(stack, "error"),
    response_forest = convert_neighbour_forest(stack, "response"),
    kernels = list(
      knots = stack[["kernel_node"]],
      locations = stack[["kernel_location"]],
      bandwidths = stack[["kernel_width"]],
      dfs = stack[["kernel_df"]],
      response_bins = stack[["response_bins"]]
    ),
    residual_histogram = stack[["all_errors"]],
    response_histogram = stack[["all_responses"]],
    max_scale = stack[["widest"]],
    pool_weights = stack[["pool"]],
    pit_coefficients = as.double(stack[["tilt"]])
  )
}

# A node had its column, its threshold and two indices from 0: its children or, at a leaf (column
# -1), the range of its rows. Siblings must now be adjacent, so the new order has the roots first
# and then the two children of each internal node.
convert_neighbour_forest <- function(stack, prefix) {
  nodes <- matrix(stack[[paste0(prefix, "_nodes")]], 4)
  roots <- stack[[paste0(prefix, "_roots")]]
  is_leaf <- nodes[1, ] == -1
  new_order <- c(roots, nodes[3:4, !is_leaf]) + 1L
  links <- ifelse(
    is_leaf,
    -256L * cumsum(is_leaf),
    256L * (length(roots) + 2L * (cumsum(!is_leaf) - 1L)) + nodes[1, ]
  )
  leaf_sizes <- nodes[4, is_leaf] - nodes[3, is_leaf]
  rows <- stack[[paste0(prefix, "_rows")]][sequence(leaf_sizes, from = nodes[3, is_leaf] + 1L)]
  # A row's residual slot, its response slot and the bits of its weight.
  entries <- matrix(stack[["mates"]], 3)[, rows + 1L, drop = FALSE]
  list(
    roots = seq_along(roots) - 1L,
    nodes = structure(c(rbind(links, nodes[2, ])[, new_order]), layout = "if"),
    leaf_offsets = cumsum(c(0L, leaf_sizes)),
    slots = entries[1, ] + 65536L * entries[2, ],
    weights = structure(entries[3, ], layout = "f")
  )
}
