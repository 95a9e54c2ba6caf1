# The data sets of groups.R. They were chosen before any was scored.
#
# A problem has the `data`, with the response `y` and the grouping factor `id`; the `formula` of
# both models; the `family` of the mixed model; and its `repetition_count`. Simulated data also have
# each row's `true_mean`, given its groups.

max_problem_rows <- 2000

new_group_problem <- function(data, y, id, formula, family = "gaussian", repetition_count = 3) {
  data$y <- eval(substitute(y), data)
  data$id <- factor(eval(substitute(id), data), ordered = FALSE)
  data <- na.omit(as.data.frame(data)[intersect(c(all.vars(formula), "true_mean"), names(data))])
  # A large table keeps a random sample of whole groups.
  ids <- withr::with_seed(1, sample(levels(data$id)))
  kept_ids <- ids[cumsum(table(data$id)[ids]) <= max_problem_rows]
  data <- droplevels(data[data$id %in% kept_ids, ])
  list(data = data, formula = formula, family = family, repetition_count = repetition_count)
}

# Simulations --------------------------------------------------------------------------------------

# The mean function is nonlinear in `x1` to `x3`, and in `z`, which is constant within an `id`; `x4`
# is noise. `design` adds a second intercept: for subgroups of each `id`, or for a crossed factor.
simulate_group_problem <- function(
  seed,
  family = "gaussian",
  group_count = 60,
  group_size = 15,
  design = "single",
  has_group_predictor = FALSE
) {
  set.seed(seed)
  row_count <- group_count * group_size
  data <- data.frame(matrix(
    runif(4 * row_count),
    row_count,
    dimnames = list(NULL, paste0("x", 1:4))
  ))
  data$id <- gl(group_count, group_size)
  draw_intercepts <- function(groups, sd) rnorm(nlevels(groups), sd = sd)[groups]
  score <- 1.5 * sinpi(2 * data$x1) + 12 * (data$x2 - 0.5) * (data$x3 - 0.5) + (data$x3 > 0.7)
  score <- score + draw_intercepts(data$id, 1)
  if (has_group_predictor) {
    data$z <- runif(group_count)[data$id]
    score <- score + 1.5 * cospi(2 * data$z)
  }
  if (design != "single") {
    data$other <- factor(sample(if (design == "nested") 3 else 25, row_count, replace = TRUE))
    score <- score +
      draw_intercepts(if (design == "nested") data$id:data$other else data$other, 0.7)
  }
  data$true_mean <- switch(
    family,
    gaussian = score,
    poisson = exp(1 + score / 2),
    binomial = plogis(score)
  )
  y <- switch(
    family,
    gaussian = rnorm(row_count, data$true_mean, 0.7),
    poisson = rpois(row_count, data$true_mean),
    binomial = runif(row_count) < data$true_mean
  )
  intercepts <- c(
    single = "(1 | id)",
    nested = "(1 | id/other)",
    crossed = "(1 | id) + (1 | other)"
  )
  formula <- reformulate(
    c(paste0("x", 1:4), if (has_group_predictor) "z", intercepts[[design]]),
    "y"
  )
  list(data = cbind(data, y), formula = formula, family = family, repetition_count = 2)
}

# Sets ---------------------------------------------------------------------------------------------

# Each element is a function of a seed, which only simulations use.
group_sets <- list(
  tune = list(
    chicks = function(seed) {
      new_group_problem(ChickWeight, weight, Chick, y ~ Time + Diet + (1 | id))
    },
    orthodontics = function(seed) {
      new_group_problem(
        nlme::Orthodont,
        distance,
        Subject,
        y ~ age + Sex + (1 | id),
        repetition_count = 8
      )
    },
    exams = function(seed) {
      formula <- y ~ standLRT + sex + schavg + schgend + (1 | id)
      new_group_problem(mlmRev::Exam, normexam, school, formula, repetition_count = 2)
    },
    ticks = function(seed) {
      formula <- y ~ YEAR + scaled_height + (1 | id)
      ticks <- transform(lme4::grouseticks, scaled_height = cHEIGHT / 100)
      new_group_problem(ticks, TICKS, BROOD, formula, "poisson")
    },
    bacteria = function(seed) {
      new_group_problem(MASS::bacteria, y == "y", ID, y ~ trt + week + (1 | id), "binomial", 6)
    },
    mathematics_nested = function(seed) {
      formula <- y ~ year + female + black + hispanic + lowinc + (1 | id / childid)
      new_group_problem(mlmRev::egsingle, math, schoolid, formula, repetition_count = 2)
    }
  ),
  report = list(
    sleepstudy = function(seed) {
      new_group_problem(
        lme4::sleepstudy,
        Reaction,
        Subject,
        y ~ Days + (1 | id),
        repetition_count = 8
      )
    },
    pbcseq = function(seed) {
      visits <- transform(survival::pbcseq, year = day / 365.25)
      new_group_problem(visits, log(bili), id, y ~ year + age + sex + trt + (1 | id))
    },
    seizures = function(seed) {
      formula <- y ~ lbase + lage + trt + period + (1 | id)
      new_group_problem(MASS::epil, y, subject, formula, "poisson", 8)
    },
    contraception = function(seed) {
      formula <- y ~ age + livch + urban + (1 | id)
      new_group_problem(mlmRev::Contraception, use == "Y", district, formula, "binomial")
    },
    attainment_crossed = function(seed) {
      formula <- y ~ verbal + sex + social + (1 | id) + (1 | second)
      new_group_problem(mlmRev::ScotsSec, attain, primary, formula)
    }
  ),
  simulations = list(
    small_groups = function(seed) simulate_group_problem(seed, group_count = 250, group_size = 4),
    large_groups = function(seed) simulate_group_problem(seed, group_count = 20, group_size = 50),
    counts = function(seed) simulate_group_problem(seed, "poisson"),
    classes = function(seed) simulate_group_problem(seed, "binomial"),
    nested = function(seed) simulate_group_problem(seed, design = "nested"),
    crossed = function(seed) simulate_group_problem(seed, design = "crossed"),
    group_predictor = function(seed) simulate_group_problem(seed, has_group_predictor = TRUE)
  )
)

# A list with a split for each repetition of the problem `name`. A split is the problem with `train`
# and `test` tables. A fifth of the groups are new (`test$is_new`); a quarter of the other rows are
# tested too, though never a group's only training row.
make_group_splits <- function(name, seed = 1) {
  make_problem <- do.call(c, unname(group_sets))[[name]]
  lapply(seq_len(make_problem(seed)$repetition_count), function(repetition) {
    split_seed <- 1000 * seed + repetition
    split <- make_problem(split_seed)
    set.seed(-split_seed)
    data <- split$data[sample(nrow(split$data)), ]
    data$is_new <- data$id %in% sample(levels(data$id), ceiling(nlevels(data$id) / 5))
    is_test <- data$is_new | (duplicated(data$id) & runif(nrow(data)) < 1 / 4)
    c(split, list(train = droplevels(data[!is_test, ]), test = data[is_test, ]))
  })
}
