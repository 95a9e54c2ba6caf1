# Capturing the objects that a formula needs from outside its data, so that a saved fit contains no
# other part of the caller's environment.

# The free variables of `expr`. In `a$b` and `a::b`, `b` is not one.
find_free_names <- function(expr, include_functions = FALSE) {
  if (!is.call(expr)) {
    return(if (is.symbol(expr)) setdiff(as.character(expr), ""))
  }
  if (rlang::is_call(expr, c("::", ":::"))) {
    return(NULL)
  }
  operand_indices <- if (rlang::is_call(expr, c("$", "@"))) {
    2
  } else if (include_functions) {
    TRUE
  } else {
    -1
  }
  unique(unlist(lapply(as.list(expr)[operand_indices], find_free_names, include_functions)))
}

# A new environment with only the objects that `object_names` refer to in `env`. The environments of
# user-defined functions are reduced in the same way, to a recursion `depth` of `max_depth`.
capture_objects <- function(object_names, env, depth = 0) {
  max_depth <- 8 # Terminates mutual recursion. Chosen empirically.
  captured_env <- new.env(parent = globalenv())
  for (name in object_names) {
    value <- get0(name, env)
    if (
      is.null(value) ||
        identical(value, get0(name, baseenv())) ||
        bind_package_function(name, value, captured_env)
    ) {
      next
    }
    if (rlang::is_closure(value) && !isNamespace(environment(value)) && depth < max_depth) {
      value <- utils::removeSource(value)
      free_names <- setdiff(
        find_free_names(
          as.call(c(quote(c), formals(value), body(value))),
          include_functions = TRUE
        ),
        c(name, names(formals(value)))
      )
      closure_env <- capture_objects(free_names, environment(value), depth + 1)
      environment(value) <- new.env(parent = closure_env)
      assign(name, value, environment(value))
    }
    assign(name, value, captured_env)
  }
  if (length(captured_env) == 0) globalenv() else captured_env
}

# If `value` is a function of a package, makes `name` in `env` an active binding that looks it up,
# and returns TRUE. A saved copy could call internals that a later version of the package lacks.
bind_package_function <- function(name, value, env) {
  namespace <- if (rlang::is_closure(value)) topenv(environment(value))
  if (!isNamespace(namespace)) {
    return(FALSE)
  }
  is_same_function <- function(candidate) {
    identical(get0(candidate, namespace, inherits = FALSE), value)
  }
  # A copy that was saved by an earlier version of its package can be matched only by name.
  matches_by_name <- identical(environment(value), namespace) &&
    exists(name, namespace, inherits = FALSE)
  binding_name <- Find(is_same_function, c(name, getNamespaceExports(namespace))) %||%
    if (matches_by_name) name
  if (is.null(binding_name)) {
    return(FALSE)
  }
  operator <- if (binding_name %in% getNamespaceExports(namespace)) "::" else ":::"
  lookup <- call(operator, as.symbol(getNamespaceName(namespace)), as.symbol(binding_name))
  suppressWarnings(rm(list = name, envir = env))
  makeActiveBinding(name, rlang::new_function(NULL, lookup, baseenv()), env)
  TRUE
}
