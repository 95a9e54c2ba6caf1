# Runs `target` in a new R process that has the package attached.
run_in_new_process <- function(target, ..., start_process = callr::r) {
  skip_on_cran()
  skip_if_not_installed("callr")
  environment(target) <- globalenv()
  attach_and_run <- function(target, ...) {
    library(metatrees)
    target(...)
  }
  start_process(attach_and_run, list(target, ...))
}

# AddressSanitizer reserves terabytes of address space and slows execution.
skip_if_sanitized <- function() skip_if(nzchar(Sys.getenv("ASAN_OPTIONS")), "Under a sanitizer")

# Selects the "portable" or "avx2" kernels until `frame` exits, or skips if the CPU lacks them.
local_kernel <- function(kernel, frame = parent.frame()) {
  was_portable <- force_portable_kernels_cpp(kernel == "portable")
  withr::defer(force_portable_kernels_cpp(was_portable), frame)
  skip_if(kernel == "avx2" && get_kernel_name_cpp() != kernel, "No AVX2 kernels on this machine")
  expect_identical(get_kernel_name_cpp(), kernel)
}
