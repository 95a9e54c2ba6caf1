# The benchmark problems. Each is a function of the split number that returns
# list(train, test), two data frames with the response in `y`.

uci_names <- c(
  "boston",
  "concrete",
  "energy",
  "kin8nm",
  "naval",
  "power",
  "protein",
  "wine",
  "yacht"
)

uci_problem <- function(name, directory = Sys.getenv("METATREES_UCI", "../shared/uci")) {
  force(name)
  function(split) {
    data <- read.csv(file.path(directory, paste0(name, ".csv.gz")))
    rows <- read.csv(file.path(directory, paste0(name, "-test-rows.csv.gz")))
    test <- rows$row[rows$split == split]
    list(train = data[-test, ], test = data[test, ])
  }
}

simulated_problem <- function(generate, n = 1000) {
  function(split) {
    set.seed(split)
    data <- generate(n + 1000)
    list(train = data[seq_len(n), ], test = data[-seq_len(n), ])
  }
}

uniform_predictors <- function(n, p) {
  as.data.frame(matrix(runif(n * p), n, dimnames = list(NULL, paste0("x", seq_len(p)))))
}

friedman_mean <- function(x) {
  10 * sin(pi * x$x1 * x$x2) + 20 * (x$x3 - 0.5)^2 + 10 * x$x4 + 5 * x$x5
}

with_response <- function(p, response) {
  function(n) {
    x <- uniform_predictors(n, p)
    x$y <- response(x, n)
    x
  }
}

friedman <- function(p) with_response(p, function(x, n) friedman_mean(x) + rnorm(n))

# Overlapping peaks on a drifting baseline; the response depends on two of the peaks.
spectra <- function(n) {
  at <- seq(0, 1, length.out = 100)
  peaks <- t(sapply(seq(0.1, 0.9, length.out = 6), function(centre) dnorm(at, centre, 0.12)))
  amount <- matrix(runif(n * 6), n)
  x <- amount %*% peaks + rnorm(n, sd = 2) + outer(rnorm(n), at) + rnorm(n * 100, sd = 0.01)
  data.frame(x, y = 10 * amount[, 2] + 6 * amount[, 4]^2 + rnorm(n, sd = 0.5))
}

factors_with_gaps <- function(n) {
  x <- uniform_predictors(n, 4)
  for (k in c(3, 12, 150)) {
    x[[paste0("f", k)]] <- factor(sample(k, n, TRUE))
  }
  y <- 4 * x$x1 * (x$f3 == 2) + 3 * sin(5 * x$x2) + rnorm(12)[x$f12] + rnorm(150)[x$f150]
  x[] <- lapply(x, function(column) replace(column, runif(n) < 0.1, NA))
  cbind(x, y = y + rnorm(n))
}

simulations <- list(
  friedman_10 = simulated_problem(friedman(10)),
  friedman_100 = simulated_problem(friedman(100)),
  changing_noise = simulated_problem(with_response(5, function(x, n) {
    3 * sin(6 * x$x1) + rnorm(n, sd = 0.2 + 2 * x$x2^2)
  })),
  heavy_tails = simulated_problem(with_response(10, function(x, n) friedman_mean(x) + rt(n, 2.5))),
  two_branches = simulated_problem(with_response(5, function(x, n) {
    sample(c(-1, 1), n, TRUE) * (1 + 2 * x$x1) + rnorm(n, sd = 0.25)
  })),
  pure_noise = simulated_problem(with_response(10, function(x, n) rnorm(n)), n = 300),
  linear = simulated_problem(
    with_response(10, function(x, n) {
      drop(as.matrix(x) %*% seq(-2, 2.5, by = 0.5)) + rnorm(n)
    }),
    n = 300
  ),
  steps = simulated_problem(with_response(10, function(x, n) {
    3 * (x$x1 > 0.3) + 2 * (x$x2 > 0.6) * (x$x3 > 0.4) - 2 * (x$x4 > 0.8) + rnorm(n, sd = 0.5)
  })),
  spectra = simulated_problem(spectra, n = 150),
  factors = simulated_problem(factors_with_gaps)
)

package_data <- function(name, package) {
  place <- new.env()
  utils::data(list = name, package = package, envir = place)
  as.data.frame(place[[name]])
}

# A random 80/20 split of a public table, with characters as factors.
table_problem <- function(name, package, response, drop = NULL, most = 5000) {
  function(split) {
    data <- package_data(name, package)
    data <- data[!is.na(data[[response]]), setdiff(names(data), drop)]
    data <- cbind(data[names(data) != response], y = data[[response]])
    data[] <- lapply(data, function(v) if (is.character(v)) factor(v) else v)
    names(data) <- make.names(names(data))
    set.seed(split)
    data <- droplevels(data[head(sample(nrow(data)), most), ])
    test <- seq_len(nrow(data) %/% 5)
    list(train = data[-test, ], test = data[test, ])
  }
}

# Responses with zeros, skew, caps or short scales. Columns that give the response away are dropped.
everyday_tables <- list(
  car_claims = table_problem(
    "dataCar",
    "insuranceData",
    "claimcst0",
    c("clm", "numclaims", "X_OBSTAT_")
  ),
  motorcycle_claims = table_problem("dataOhlsson", "insuranceData", "skadkost", "antskad", 20000),
  injury_losses = table_problem("AutoBi", "insuranceData", "LOSS", "CASENUM"),
  claims_paid = table_problem("AutoClaims", "insuranceData", "PAID"),
  hours_worked = table_problem(
    "mroz",
    "wooldridge",
    "hours",
    c("inlf", "wage", "repwage", "lwage", "faminc", "mtr")
  ),
  pension_share = table_problem("k401k", "wooldridge", "prate", c("totpart", "ltotemp")),
  cigarettes = table_problem("smoke", "wooldridge", "cigs"),
  arrests = table_problem("crime1", "wooldridge", "narr86", c("nfarr86", "nparr86")),
  affairs = table_problem("affairs", "wooldridge", "naffairs", c("id", "affair")),
  gifts = table_problem("charity", "wooldridge", "gift", "respond"),
  net_wealth = table_problem("k401ksubs", "wooldridge", "nettfa"),
  looks = table_problem("beauty", "wooldridge", "looks", c("belavg", "abvavg")),
  card_balance = table_problem("Credit", "ISLR", "Balance", "ID"),
  salaries = table_problem("Hitters", "ISLR", "Salary"),
  town_crime = table_problem("Boston", "MASS", "crim"),
  days_absent = table_problem("quine", "MASS", "Days")
)

# Simulated responses of each shape, on five uniform predictors.
response_shapes <- list(
  skewed = function(x, n) 5 * x$x1 + rlnorm(n),
  amounts = function(x, n) rlnorm(n, 3 + 2 * x$x1, 0.9),
  zeros = function(x, n) (runif(n) > 0.62) * rgamma(n, 2, 2 / (200 + 600 * x$x1)),
  shares = function(x, n) rbeta(n, 0.5 + 3 * x$x1, 1),
  capped = function(x, n) pmin(10 * x$x1 + rnorm(n), 8),
  rating = function(x, n) pmin(pmax(round(1 + 4 * x$x1 + rnorm(n, sd = 0.8)), 1), 5),
  counts = function(x, n) rnbinom(n, 1, mu = exp(3 * x$x1)),
  cauchy = function(x, n) 10 * x$x1 + rcauchy(n),
  two_branches = function(x, n) sample(c(-1, 1), n, TRUE) * (1 + 2 * x$x1) + rnorm(n, sd = 0.25),
  friedman = function(x, n) friedman_mean(x) + rnorm(n)
)

# The public tables that `index.csv` lists, with the test rows that its scores are for.
tables_directory <- Sys.getenv("METATREES_TABLES", "../shared/tables")

listed_problem <- function(name, directory, fold = 1) {
  file <- file.path(tables_directory, directory, paste0(name, ".csv.gz"))
  data <- read.csv(file, na.strings = "", stringsAsFactors = TRUE)
  if (directory == "classification") {
    data$y <- factor(data$y)
  }
  set.seed(fold)
  test <- if (directory == "large") {
    seq_len(nrow(data)) %in% sample(nrow(data), 2000)
  } else {
    data$fold == fold
  }
  data$fold <- NULL
  list(train = data[!test, ], test = data[test, ])
}

regression_problems <- c(sapply(uci_names, uci_problem), simulations)
