#' Diabetes progression in 442 patients
#'
#' Ten baseline measurements, unscaled, and a measure of the disease's progression a year later.
#'
#' @format A data frame of 442 rows.
#' \describe{
#'   \item{age}{Age in years.}
#'   \item{sex}{A factor with the source's codes, 1 and 2.}
#'   \item{bmi}{Body mass index.}
#'   \item{bp}{Average blood pressure.}
#'   \item{s1, s2, s3, s4, s5, s6}{Six blood serum measurements.}
#'   \item{progression}{The response.}
#'   \item{set}{`"train"` or `"test"`, 221 rows each.}
#' }
#' @source Efron, Hastie, Johnstone and Tibshirani (2004), "Least angle regression", *Annals of
#'   Statistics* 32(2), 407-499, as distributed in scikit-learn 1.9.1
#'   (`load_diabetes(scaled=False)`) and split by its
#'   `train_test_split(test_size=0.5, random_state=0)`.
#' @examples
#' summary(diabetes)
"diabetes"
