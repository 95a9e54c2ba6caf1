# The survival package's tables, each as `time`, `event` and predictors. Gaps are filled, since
# coxph() and ranger cannot take them.

survival_table <- function(data, formula) {
  frame <- model.frame(formula, data, na.action = na.pass)
  x <- lapply(frame[attr(terms(frame), "term.labels")], function(column) {
    if (is.numeric(column)) {
      replace(column, is.na(column), median(column, na.rm = TRUE))
    } else {
      replace(column, is.na(column), names(which.max(table(column))))
    }
  })
  data.frame(time = as.double(frame[[1]][, 1]), event = as.double(frame[[1]][, 2]), x)
}

survival_tables <- function() {
  colon <- survival::colon[survival::colon$etype == 2, ]
  list(
    rotterdam = survival_table(survival::rotterdam, cbind(dtime, death) ~ . - pid - rtime - recur),
    gbsg = survival_table(survival::gbsg, cbind(rfstime, status) ~ . - pid),
    pbc = survival_table(survival::pbc, cbind(time, status == 2) ~ . - id),
    veteran = survival_table(survival::veteran, cbind(time, status) ~ .),
    lung = survival_table(survival::lung, cbind(time, status == 2) ~ . - inst),
    colon = survival_table(colon, cbind(time, status) ~ . - id - study - etype),
    flchain = survival_table(survival::flchain, cbind(futime, death) ~ . - chapter)
  )
}

# Other tables, on which the defaults were chosen.
tuning_tables <- function() {
  blood <- cbind(futime, death) ~ age + sex + dxyr + hgb + creat + mspike
  list(
    mgus2 = survival_table(survival::mgus2, blood),
    mgus = survival_table(survival::mgus, update(blood, . ~ . + alb)),
    nwtco = survival_table(survival::nwtco, cbind(edrel, rel) ~ . - seqno - in.subcohort),
    retinopathy = survival_table(survival::retinopathy, cbind(futime, status) ~ . - id),
    melanoma = survival_table(MASS::Melanoma, cbind(time, status == 1) ~ .),
    aids = survival_table(
      MASS::Aids2,
      cbind(death - diag + 1, status == "D") ~ state + sex + diag + T.categ + age
    ),
    transplant = survival_table(survival::transplant, cbind(futime + 1, event == "ltx") ~ .),
    stagec = survival_table(rpart::stagec, cbind(pgtime, pgstat) ~ .)
  )
}
