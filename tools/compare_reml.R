# For each line of jobs.tsv: mgcv's REML score at its own penalties, and at instfast's.
suppressMessages(library(mgcv))
setwd(commandArgs(TRUE)[1])
jobs <- read.delim("jobs.tsv", colClasses = "character")
families <- list(squared = gaussian(), poisson = poisson(), logistic = binomial(), gamma = Gamma("log"))
for (i in seq_len(nrow(jobs))) {
  data <- read.csv(jobs$file[i], stringsAsFactors = TRUE)
  model <- gam(as.formula(jobs$formula[i]), families[[jobs$loss[i]]], data, weights = weight, fit = FALSE)
  scaling <- sapply(model$smooth, function(smooth) smooth$S.scale)
  penalties <- as.numeric(strsplit(jobs$penalties[i], " ")[[1]])
  # Both are scored by a fresh fit. Where a level has no events, the score falls without end as its
  # coefficient diverges, and the search drives that further than one fit does.
  theirs <- gam(G = model, method = "REML", sp = gam(G = model, method = "REML")$sp)
  ours <- gam(G = model, method = "REML", sp = penalties * scaling)
  cat(sprintf("%.6f", c(theirs$gcv.ubre, ours$gcv.ubre, sum(ours$edf))), "\n")
}
