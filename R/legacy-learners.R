# Converts the base learners of format 2 to the lists that their serialize() methods read. Each
# converter takes an element of `stage$members`, the features' level counts and the output count.
# Format 2 stored floats and records as the bits of integer vectors without a layout.

set_layout <- function(words, layout) structure(as.integer(words), layout = layout)

decode_floats <- function(words) {
  readBin(writeBin(as.integer(words), raw()), "double", length(words), size = 4)
}

boosted_tree_layout <- paste0("i", strrep("ifffffff", 7))
input_column_layout <- "iiffff"

# Finds the parts of the packed boosting model `words`. A batch is its numbers of code words and of
# trees, then for each encoded feature its index, its level count and its codes, then its trees.
# `read_integer()` converts a word of a header. The results index `words`, except for `batches`.
index_boosted_batches <- function(words, read_integer = identity) {
  index <- list(
    batches = integer(),
    batch_starts = integer(),
    encoding_starts = integer(),
    tree_starts = integer()
  )
  position <- 1L
  while (position <= length(words)) {
    index$batch_starts <- c(index$batch_starts, position)
    first_tree <- position + 2L + read_integer(words[position])
    tree_count <- read_integer(words[position + 1L])
    position <- position + 2L
    encoded_count <- 0L
    while (position < first_tree) {
      index$encoding_starts <- c(index$encoding_starts, position)
      position <- position + 2L + read_integer(words[position + 1L])
      encoded_count <- encoded_count + 1L
    }
    tree_size <- nchar(boosted_tree_layout)
    index$tree_starts <- c(index$tree_starts, position + tree_size * (seq_len(tree_count) - 1L))
    index$batches <- c(index$batches, encoded_count, tree_count)
    position <- position + tree_size * tree_count
  }
  index
}

# Format 1 had the same structure as format 2, but stored its integers as floats.
convert_format1_boosted <- function(batches) {
  read_integer <- function(words) as.integer(decode_floats(words))
  index <- index_boosted_batches(batches, read_integer)
  integer_offsets <- which(strsplit(boosted_tree_layout, "")[[1]] == "i") - 1L
  integer_positions <- c(
    outer(0:1, c(index$batch_starts, index$encoding_starts), "+"),
    outer(integer_offsets, index$tree_starts, "+")
  )
  batches[integer_positions] <- read_integer(batches[integer_positions])
  batches
}

convert_boosting <- function(old, level_counts, output_count) {
  words <- old$batches
  index <- index_boosted_batches(words)
  code_counts <- words[index$encoding_starts + 1L]
  code_offsets <- cumsum(code_counts) - code_counts
  tree_offsets <- seq_len(nchar(boosted_tree_layout)) - 1L
  list(
    batches = set_layout(index$batches, "ii"),
    encoding = list(
      features = set_layout(rbind(words[index$encoding_starts], code_offsets), "ii"),
      codes = set_layout(words[sequence(code_counts, index$encoding_starts + 2L)], "f")
    ),
    trees = set_layout(words[c(outer(tree_offsets, index$tree_starts, "+"))], boosted_tree_layout),
    tree_weight = old$share
  )
}

convert_linear <- function(old, level_counts, output_count) {
  list(coefficients = set_layout(old$coefficients, "f"))
}

convert_gaussian_process <- function(old, level_counts, output_count) {
  inverse_transform <- as.list(decode_floats(old$unwarp))
  names(inverse_transform) <- c("origin", "curvature", "mean", "unit", "max_target")
  # Five knots at 0, and six slopes with the bits of the float 1.
  identity_warp <- rep(c(0, 0x3F800000), c(5, 6))
  list(
    columns = set_layout(old$columns, input_column_layout),
    kernel = list(
      exponential_scales = set_layout(old$scale, "f"),
      matern_projection = set_layout(old$map, "f"),
      matern_variance = old$smooth,
      exponential_variance = old$rough
    ),
    stationary_columns = old$kept,
    warps = set_layout(rep(identity_warp, length(old$kept)), strrep("f", 11)),
    noise_variance = old$noise,
    neighbour_count = 8L,
    inverse_transform = inverse_transform,
    output_count = as.integer(output_count),
    nodes = set_layout(old$cells, "iiifii"),
    solutions = set_layout(old$solutions, "f")
  )
}

convert_mlp <- function(old, level_counts, output_count) {
  list(
    columns = set_layout(old$columns, input_column_layout),
    hidden_unit_count = as.integer(old$hidden),
    weights = set_layout(old$weights, "f")
  )
}
