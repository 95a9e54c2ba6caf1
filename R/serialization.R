# The format number and the checksum of saved objects. R/legacy-*.R converts earlier formats.

format_version <- 3L

check_format <- function(format) {
  if (is_number(format) && format > format_version) {
    abort_metatrees(
      "This object was saved in format {format} by a later version of metatrees; \\
      this version reads up to format {format_version}.",
      i = "Update the package."
    )
  }
  if (!is_number(format) || !format %in% seq_len(format_version)) {
    abort_damaged_object()
  }
}

abort_damaged_object <- function() {
  abort_metatrees(
    "This object has been edited or damaged since metatrees created it.",
    i = "Load an intact copy, or create it again."
  )
}

# The C++ code dereferences the indices in a list without bounds checks once its checksum is
# verified. The hash covers the key "checksum" but not its value, so the key is added first.
add_checksum <- function(x) {
  x$checksum <- ""
  x$checksum <- compute_checksum_cpp(x, exact = FALSE)
  x
}

verify_checksum <- function(x) {
  if (!has_valid_checksum_cpp(x)) {
    abort_damaged_object()
  }
  x
}
