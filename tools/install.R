# Installs the package from this checkout, after any dependencies that are missing or too old.

install_missing <- function(entries) {
  packages <- sub("[ (].*", "", entries)
  least <- ifelse(grepl(">=", entries), gsub(".*>= *|\\)", "", entries), "0.0")
  present <- mapply(packages, least, FUN = function(package, version) {
    nzchar(system.file(package = package)) && utils::packageVersion(package) >= version
  })
  if (!all(present)) {
    repos <- sub("^@CRAN@$", "https://cloud.r-project.org", getOption("repos"))
    utils::install.packages(packages[!present], repos = repos, Ncpus = 2)
  }
}

if (file.access(.libPaths()[1], 2) != 0) {
  dir.create(Sys.getenv("R_LIBS_USER"), recursive = TRUE, showWarnings = FALSE)
  .libPaths(Sys.getenv("R_LIBS_USER"))
}
install_missing(trimws(unlist(strsplit(read.dcf("DESCRIPTION", c("Imports", "LinkingTo")), ","))))
Sys.setenv(MAKEFLAGS = Sys.getenv("MAKEFLAGS", "-j2"))
status <- tools::Rcmd(c("INSTALL", paste0("--library=", shQuote(.libPaths()[1])), "."))
if (status != 0) {
  stop("The package did not install; see the messages above.", call. = FALSE)
}
