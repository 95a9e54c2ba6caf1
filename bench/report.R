# Timing, and writing a section of README.md.

suppressPackageStartupMessages(library(metatrees))
options(metatrees.threads = 1, width = 200)

# The median of several runs; quick calls are repeated within each.
seconds <- function(code, runs = 5) {
  code <- substitute(code)
  frame <- parent.frame()
  time <- function(times) {
    start <- Sys.time()
    for (i in seq_len(times)) {
      eval(code, frame)
    }
    as.numeric(Sys.time() - start, units = "secs") / times
  }
  invisible(gc())
  first <- time(1)
  if (first > 3) first else median(replicate(runs, time(ceiling(0.03 / first))))
}

# How far a fresh R process's peak memory rises, in MB, during `code`. Linux only.
extra_memory <- function(setup, code) {
  callr::r(args = list(substitute(setup), substitute(code)), function(setup, code) {
    library(metatrees)
    status <- function(name) {
      as.numeric(gsub("\\D", "", grep(name, readLines("/proc/self/status"), value = TRUE))) / 1024
    }
    eval(setup, globalenv())
    gc()
    writeLines("5", "/proc/self/clear_refs")
    before <- status("VmRSS")
    time <- system.time(eval(code, globalenv()))[["elapsed"]]
    c(extra = status("VmHWM") - before, peak = status("VmHWM"), seconds = time)
  })
}

geometric_mean <- function(x) exp(mean(log(x), na.rm = TRUE))

ratio_summary <- function(x) {
  c(
    `Geometric mean` = geometric_mean(x),
    Median = median(x, na.rm = TRUE),
    Worst = max(x, na.rm = TRUE)
  )
}

# A table with the row names of a matrix as its first column.
by_name <- function(heading, table) {
  setNames(data.frame(rownames(table), table, row.names = NULL), c(heading, colnames(table)))
}

figure <- function(x, digits = 3) {
  ifelse(is.na(x), "", trimws(formatC(signif(x, digits), digits, format = "fg", big.mark = ",")))
}

write_section <- function(name, table, digits = 3) {
  is_numeric <- vapply(table, is.numeric, TRUE)
  table[is_numeric] <- lapply(table[is_numeric], figure, digits)
  lines <- c(names(table), rep("---", length(table)), t(as.matrix(table)))
  lines <- paste("|", apply(matrix(lines, length(table)), 2, paste, collapse = " | "), "|")
  cat(lines, "", sep = "\n")
  readme <- readLines("bench/README.md")
  ends <- match(paste0("<!-- ", c("", "/"), name, " -->"), readme)
  writeLines(c(head(readme, ends[1]), lines, tail(readme, 1 - ends[2])), "bench/README.md")
}

measures <- function(...) data.frame(Measure = names(c(...)), Value = unname(c(...)))
