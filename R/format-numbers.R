# Formatting numbers for messages and printed output.

format_count <- function(x) format(x, big.mark = ",", scientific = FALSE, trim = TRUE)

# Rounded, and in fixed notation unless that is far longer: 200000, not 2e+05.
format_significant <- function(x, digits = 3) {
  rlang::local_options(scipen = 4)
  paste(signif(x, digits))
}

format_quantity <- function(count, noun, plural = paste0(noun, "s")) {
  paste(format_count(count), if (count == 1) noun else plural)
}

format_percent <- function(fraction) paste0(signif(100 * fraction, 3), "%")
