# The predictive vector class. Each element is a row of a source, identified by a key. A source has
# the `model` of a fit, if there is one, and a checksummed `view`, which specifies the mixtures to
# build and any transformation or conditioning of them.

new_predictive <- function(view, size, response, model = NULL) {
  defaults <- list(mean = FALSE, category = 2L, term = 0L, transform = "none")
  view <- c(view, defaults[!names(defaults) %in% names(view)])
  response <- as_response(response)
  view$response <- response
  view <- add_checksum(complete_view(response, view))
  key <- compute_checksum_cpp(view, exact = TRUE)
  sources <- rlang::set_names(list(list(model = model, view = view)), key)
  new_predictive_vector(list(key = rep(key, size), row = seq_len(size)), sources, response)
}

# `response` has its class from as_response().
new_predictive_vector <- function(fields, sources, response) {
  # The checks of vctrs::new_rcrd() take a tenth of the time of predicting one row.
  attributes(fields) <- list(
    names = names(fields),
    sources = sources,
    response = response,
    format = format_version,
    class = c("predictive", "vctrs_rcrd", "vctrs_vctr")
  )
  update_held_out_attributes(fields)
}

#' @importFrom vctrs vec_restore
#' @export
vec_restore.predictive <- function(x, to, ...) update_held_out_attributes(NextMethod())

# A predictive vector of the same mixtures with modified views, each with a row for each element.
# `modify_view(view, rows, positions)` returns the new view of a source.
map_views <- function(x, response, modify_view) {
  results <- map_sources(x, function(source, rows, positions) {
    view <- modify_view(verify_checksum(source$view), rows, positions)
    view$rows <- get_predictor_rows(view, rows)
    if (!is.null(view[["held_out"]])) {
      view$held_out$elements <- vctrs::vec_slice(view$held_out$elements, rows)
    }
    list(positions = positions, pred = new_predictive(view, length(rows), response, source$model))
  })
  no_fields <- list(key = character(), row = integer())
  empty <- new_predictive_vector(no_fields, list(), as_response(response))
  combined <- vctrs::vec_c(empty, !!!lapply(results, `[[`, "pred"))
  vctrs::vec_slice(combined, match(seq_along(x), unlist(lapply(results, `[[`, "positions"))))
}

# The rows of the features, or the stored mixtures, that the `rows` of `view` refer to.
get_predictor_rows <- function(view, rows) view[["rows"]][rows] %||% unname(rows)

get_sources <- function(x) migrate_predictive_sources(x)

# The response that the distributions predict: see describe_response().
get_response <- function(x) {
  if (is_legacy_format(attr(x, "format"))) {
    return(as_response(migrate_predictive_response(x)))
  }
  attr(x, "response")
}

is_joint <- function(x) !is.null(get_response(x)$outcomes)

check_predictive <- function(x, arg = "x") {
  check_class(x, "predictive", "the result of `predictive(fit, newdata)`", arg)
  check_format(attr(x, "format"))
  x
}

#' @importFrom vctrs vec_ptype2 vec_cast vec_ptype_abbr vec_ptype_full
#' @importFrom vctrs obj_print_header obj_print_data obj_str_footer
#' @export
vec_ptype2.predictive.predictive <- function(x, y, ...) {
  x_response <- get_response(x)
  y_response <- get_response(y)
  # Whether a multiple of counts is a count depends on the factor, so the types can be combined.
  if (isTRUE(x_response$is_from_counts) || isTRUE(y_response$is_from_counts)) {
    x_response <- relax_count_response(x_response)
    y_response <- relax_count_response(y_response)
  }
  has_same_field <- function(field) identical(x_response[[field]], y_response[[field]])
  if (!has_same_field("type") || !has_same_field("levels") || !has_same_field("outcomes")) {
    vctrs::stop_incompatible_type(
      x,
      y,
      ...,
      details = "Predictives must have the same kind of response, classes and outcomes."
    )
  }
  has_entry_times <- x_response$has_entry_times %||% y_response$has_entry_times
  x_response$has_entry_times <- has_entry_times
  y_response$has_entry_times <- has_entry_times
  x_response$label <- paste(
    unique(unlist(strsplit(c(x_response$label, y_response$label), " or ", fixed = TRUE))),
    collapse = " or "
  )
  sources <- c(get_sources(x), get_sources(y))
  new_predictive_vector(
    list(key = character(), row = integer()),
    sources[!duplicated(names(sources))],
    as_response(if (has_same_field("label")) y_response else x_response)
  )
}

relax_count_response <- function(response) {
  if (response$type == "counts") make_numeric_response(response, response$label, -1) else response
}

#' @export
vec_cast.predictive.predictive <- function(x, to, ...) {
  if (!all(vctrs::field(x, "key") %in% c(NA, names(get_sources(to))))) {
    vctrs::stop_incompatible_cast(
      x,
      to,
      ...,
      details = "Combine predictives from different fits with `c()`."
    )
  }
  new_predictive_vector(
    list(key = vctrs::field(x, "key"), row = vctrs::field(x, "row")),
    get_sources(to),
    get_response(to)
  )
}

# The method of vctrs builds a data frame, which takes a twentieth of the time of predicting a row.
#' @export
length.predictive <- function(x) length(.subset2(x, "row"))

# A record has no names of its own, so they are kept on a field, which vctrs slices and combines.
#' @export
names.predictive <- function(x) names(vctrs::field(x, "row"))

#' @export
`names<-.predictive` <- function(x, value) {
  vctrs::field(x, "row") <- `names<-`(vctrs::field(x, "row"), value)
  x
}

#' @export
`[.predictive` <- function(x, i, ...) {
  if (!missing(i) && is.character(i)) x[locate_names(x, i)] else NextMethod()
}

#' @export
`[[.predictive` <- function(x, i, ...) {
  if (is.character(i)) x[[locate_names(x, i)]] else NextMethod()
}

locate_names <- function(x, names) vctrs::vec_as_location(names, length(x), names(x))

# `value` may have another source, so `x` is first cast to the common type. `x` is also extended,
# because rbind() assigns past the end.
#' @export
`[<-.predictive` <- function(x, i, value) {
  x <- vctrs::vec_cast(x, vctrs::vec_ptype2(x, value))
  if (!missing(i) && is.character(i)) {
    i <- locate_names(x, i)
  }
  if (!missing(i) && is.numeric(i)) {
    x <- vctrs::vec_c(x, vctrs::vec_init(x, max(i, length(x)) - length(x)))
  }
  NextMethod()
}

#' @export
`[[<-.predictive` <- function(x, i, value) `[<-`(x, i, value)

#' @export
vec_ptype_abbr.predictive <- function(x, ...) "pred"

#' @export
vec_ptype_full.predictive <- function(x, ...) "predictive"

#' @export
format.predictive <- function(x, digits = NULL, ...) {
  digits <- digits %||% 3
  if (length(x) == 0) {
    return(character())
  }
  `names<-`(replace(format_distributions(get_response(x), x, digits), is.na(x), NA), names(x))
}

#' @export
as.character.predictive <- function(x, ...) unname(format(x, ...))

#' @export
obj_print_header.predictive <- function(x, ...) {
  legend <- format_legend(get_response(x))
  cat(
    "<",
    format_quantity(length(x), "distribution"),
    " of ",
    get_response(x)$label,
    ": ",
    legend,
    ">\n",
    sep = ""
  )
}

#' @export
obj_print_data.predictive <- function(x, ..., n = 30) {
  if (length(x) > 0) {
    print(format(x[seq_len(min(n, length(x)))]), quote = FALSE)
  }
  if (length(x) > n) cat("and", format_count(length(x) - n), "more\n")
}

# Suppresses the attributes in str(), because they contain entire fits.
#' @export
obj_str_footer.predictive <- function(x, ...) invisible(x)

#' @rdname predictive-verbs
#' @export
summary.predictive <- function(object, ...) summarise_predictive(get_response(object), object, ...)
