library(testthat)
library(metatrees)

test_check("metatrees", filter = Sys.getenv("METATREES_TEST_FILTER"))
