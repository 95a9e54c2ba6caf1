# Converts the meta-trees of formats 1 and 2. Both stored each tree's arrays as 32-bit words in
# integer vectors, and packed records of varying length end to end. Offsets count from 0.

# The parameters of the meta-trees learner. The literals were constants in the code of format 2.
convert_meta_trees <- function(
  trees,
  link,
  output_count,
  min_component_weight,
  smoothing,
  evidence
) {
  converted <- lapply(trees, convert_format2_tree, link, output_count)
  layouts <- c(
    nodes = "iiii",
    split_parameters = "ff",
    leaf_parameters = "f",
    regression_headers = "ii",
    slope_features = "i",
    encoded_features = "ii",
    level_codes = "f"
  )
  arrays <- list()
  array_lengths <- integer()
  for (key in names(layouts)) {
    parts <- lapply(converted, `[[`, key)
    arrays[[key]] <- structure(as.integer(unlist(parts)), layout = layouts[[key]])
    array_lengths <- c(array_lengths, lengths(parts) %/% nchar(layouts[[key]]))
  }
  c(
    list(
      hyperparameters = list(
        child_concentration = 1,
        max_dense_class_count = .Machine$integer.max,
        max_component_size = .Machine$integer.max,
        child_df = 3,
        extrapolation_limit = 2,
        extrapolation_limit_growth = 10,
        min_component_weight = min_component_weight
      ),
      tree_count = length(trees),
      array_lengths = array_lengths
    ),
    arrays,
    list(smoothing = as.double(smoothing), evidence_gains = as.double(evidence))
  )
}

# Nodes referred to leaf models by their offset, and now do so by their index.
convert_format2_tree <- function(tree, link, output_count) {
  records <- tree$records
  if (link == "identity") {
    models <- convert_format2_regressions(records, get_model_offsets(tree$links), output_count)
  } else {
    model_size <- if (link == "logit") max(output_count, 2) else 2
    models <- list(offsets = seq(0, length(records) - 1, model_size), leaf_parameters = records)
  }
  encoding <- convert_target_encoding(tree$codes)
  c(
    models,
    list(
      nodes = replace_model_offsets(tree$links, models$offsets, seq_along(models$offsets) - 1L),
      split_parameters = tree$numbers,
      encoded_features = encoding$features,
      level_codes = encoding$codes
    )
  )
}

# A record had its number of slopes, its number of modes, its row weight, its intercepts and its
# scale matrix. Then each slope had its feature, its range and its coefficients.
convert_format2_regressions <- function(records, node_offsets, outcome_count) {
  fixed_size <- 3 + outcome_count * (1 + outcome_count)
  slope_size <- 3 + outcome_count
  offsets <- add_mode_offsets(
    node_offsets,
    records[node_offsets + 2] > 0,
    function(offsets) fixed_size + slope_size * records[offsets + 1]
  )
  slope_counts <- records[offsets + 1]
  feature_indices <- sequence(slope_counts, offsets + fixed_size + 1, slope_size)
  # The matrix of each record's slopes is transposed, to have a row for each parameter.
  row_count <- slope_size - 1
  row_starts <- outer(seq_len(row_count), offsets + fixed_size + 1, "+")
  old_indices <- sequence(rep(slope_counts, each = row_count), row_starts, slope_size)
  transposed <- replace(records, sort(old_indices), records[old_indices])
  list(
    offsets = offsets,
    leaf_parameters = transposed[-c(offsets + 1, offsets + 2, feature_indices)],
    regression_headers = rbind(cumsum(slope_counts), records[offsets + 2]),
    slope_features = records[feature_indices]
  )
}

# The records of a bimodal node's two modes follow its own.
add_mode_offsets <- function(node_offsets, is_bimodal, get_record_sizes) {
  lower_modes <- node_offsets[is_bimodal] + get_record_sizes(node_offsets[is_bimodal])
  sort(c(node_offsets, lower_modes, lower_modes + get_record_sizes(lower_modes)))
}

# `links` has each node's feature, left child, right child and model. A child below -1 is a leaf
# whose model is -2 - child.
get_model_offsets <- function(links) {
  nodes <- matrix(links, 4)
  children <- nodes[2:3, ]
  c(nodes[4, nodes[4, ] >= 0], -2L - children[children < -1])
}

replace_model_offsets <- function(links, old_offsets, replacements) {
  nodes <- matrix(links, 4)
  has_model <- row(nodes) == 4 & nodes >= 0
  is_leaf <- nodes < -1
  nodes[has_model] <- replacements[findInterval(nodes[has_model], old_offsets)]
  nodes[is_leaf] <- -2L - replacements[findInterval(-2L - nodes[is_leaf], old_offsets)]
  as.integer(nodes)
}

# In format 2, each encoded feature had its index, its number of levels and a code for each level.
convert_target_encoding <- function(codes) {
  codes <- as.integer(codes)
  offsets <- find_encoded_feature_offsets(codes)
  level_counts <- codes[offsets + 2]
  features <- rbind(codes[offsets + 1], cumsum(level_counts) - level_counts)
  list(
    features = structure(as.integer(features), layout = "ii"),
    codes = structure(codes[sequence(level_counts, offsets + 3)], layout = "f")
  )
}

find_encoded_feature_offsets <- function(codes) {
  offsets <- integer()
  offset <- 0
  while (offset < length(codes)) {
    offsets <- c(offsets, offset)
    offset <- offset + 2 + codes[offset + 2]
  }
  offsets
}

# Format 1 stored counts, indices and flags as floats.
read_format1_floats <- function(words) {
  readBin(writeBin(as.integer(words), raw()), "double", length(words), size = 4)
}

# A tree of format 2. `outcome_count` is 0 unless the records are regressions.
convert_format1_tree <- function(tree, outcome_count) {
  tree <- tree[c("links", "numbers", "records", "codes")]
  code_values <- read_format1_floats(tree$codes)
  offsets <- find_encoded_feature_offsets(code_values)
  header_indices <- c(offsets + 1, offsets + 2)
  tree$codes[header_indices] <- as.integer(code_values[header_indices])
  if (outcome_count == 0) {
    return(tree)
  }

  # A record had no number of modes: its number of slopes had 0.5 added if it was bimodal.
  values <- read_format1_floats(tree$records)
  fixed_size <- 2 + outcome_count * (1 + outcome_count)
  slope_size <- 3 + outcome_count
  is_bimodal <- function(offsets) values[offsets + 1] %% 1 > 0
  count_slopes <- function(offsets) as.integer(values[offsets + 1])
  node_offsets <- get_model_offsets(tree$links)
  offsets <- add_mode_offsets(
    node_offsets,
    is_bimodal(node_offsets),
    function(offsets) fixed_size + slope_size * count_slopes(offsets)
  )
  feature_indices <- sequence(count_slopes(offsets), offsets + fixed_size + 1, slope_size)
  words <- replace(tree$records, feature_indices, as.integer(values[feature_indices]))
  # Repeating each record's first word makes room for its number of modes.
  records <- rep(words, replace(rep(1L, length(words)), offsets + 1, 2L))
  new_offsets <- offsets + seq_along(offsets) - 1
  records[new_offsets + 1] <- count_slopes(offsets)
  records[new_offsets + 2] <- 2L * is_bimodal(offsets)
  tree$records <- records
  tree$links <- replace_model_offsets(tree$links, offsets, new_offsets)
  tree
}
