# The 2022 paper's model for each window of a beat table: Rscript ppv.R BEATS.csv OUT.csv
suppressMessages(library(mgcv))
paths <- commandArgs(trailingOnly = TRUE)
beats <- read.csv(paths[1])
set.seed(1)
circle <- data.frame(resp_pos = seq(0, 1, length.out = 101), time_s = 0)

one <- function(rows) {
  began <- Sys.time()
  fit <- gam(pp_mmHg ~ s(resp_pos, bs = "cc", k = 15) + s(time_s, bs = "cr"),
             knots = list(resp_pos = c(0, 1)), method = "REML", data = rows)
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  cyclic <- grep("resp_pos", names(coef(fit)))
  basis <- predict(fit, circle, type = "lpmatrix")[, cyclic]
  percent <- function(b) 100 * diff(range(basis %*% b[cyclic])) / b[1]
  draws <- apply(rmvn(1000, coef(fit), vcov(fit)), 1, percent)
  data.frame(window = rows$window[1], ppv_pct = percent(coef(fit)), seconds = seconds,
             ppv_low_pct = quantile(draws, 0.025), ppv_high_pct = quantile(draws, 0.975))
}
write.csv(do.call(rbind, lapply(split(beats, beats$window), one)), paths[2], row.names = FALSE)
