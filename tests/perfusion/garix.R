# GARIX+ in base R, built from the paper's description alone.
garix_design <- function(d, N = 7, shortest = 10) {
  d <- d[order(d$operation, d$time_min), ]
  measured <- c("ci_l_min_m2", "hb_g_dl", "sao2_pct", "svo2_pct", "temp_c")
  d <- d[complete.cases(d[measured]), ]
  d <- d[d$ci_l_min_m2 > 0 & d$svo2_pct < d$sao2_pct & d$hb_g_dl < 20, ]
  segment <- cumsum(c(TRUE, diff(d$time_min) != 1 | d$operation[-1] != d$operation[-nrow(d)]))
  size <- tabulate(segment)[segment]
  place <- sequence(tabulate(segment))
  oer <- 1 - d$svo2_pct / d$sao2_pct
  vo2i <- 10 * 1.34 * d$ci_l_min_m2 * d$hb_g_dl * d$sao2_pct / 100 * oer
  t <- which(size >= shortest & place > N & place < size)
  change <- function(x, n) x[t - n + 1] - x[t - n]
  out <- data.frame(y = change(qlogis(oer), 0), log_vo2i = log(vo2i[t]), temp = d$temp_c[t])
  for (n in 1:N) out[[paste0("d_logit_oer_", n)]] <- change(qlogis(oer), n)
  state <- list(log_ci = log(d$ci_l_min_m2), log_hb = log(d$hb_g_dl),
                log_sao2 = log(d$sao2_pct), temp = d$temp_c)
  for (name in names(state)) {
    for (n in 0:N) out[[paste0("d_", name, "_", n)]] <- change(state[[name]], n)
  }
  list(frame = out, operation = d$operation[t])
}

# Out-of-sample R squared, then its fall when each term group is shuffled in the held-out fold.
garix_importance <- function(design, repeats, folds = 10) {
  frame <- design$frame
  own <- grep("^d_logit_oer", names(frame))
  groups <- list(2:3, own, (max(own) + 1):ncol(frame))
  operation <- as.integer(factor(design$operation))
  rowMeans(replicate(repeats, {
    fold <- sample(rep_len(1:folds, max(operation)))[operation]
    errors <- numeric(4)
    for (f in 1:folds) {
      model <- lm(y ~ ., frame[fold != f, ])
      test <- frame[fold == f, ]
      order <- sample(nrow(test))
      shuffled <- lapply(groups, function(g) { test[g] <- test[order, g]; test })
      errors <- errors + sapply(c(list(test), shuffled), function(x) sum((x$y - predict(model, x))^2))
    }
    r2 <- 1 - errors / sum((frame$y - mean(frame$y))^2)
    c(r2[1], r2[1] - r2[-1])
  }))
}
