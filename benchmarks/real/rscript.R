# Runs the problems that rscript.py wrote. Arguments: a package, the last problem's rounds, and a folder for each.
arguments <- commandArgs(TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
folders <- arguments[-(1:2)]

read_frame <- function(stem) {
  columns <- strsplit(readLines(paste0(stem, ".columns")), "\t")
  path <- paste0(stem, ".values")
  values <- matrix(readBin(path, "double", file.size(path) / 8), ncol = length(columns))
  frame <- lapply(seq_along(columns), function(j) {
    levels <- columns[[j]][-1]
    if (length(levels)) factor(levels[values[, j]], levels) else values[, j]
  })
  list2DF(setNames(frame, sapply(columns, `[`, 1)))
}

for (folder in folders) {
  setwd(folder)
  scope <- new.env()
  for (name in sub("\\.columns$", "", Sys.glob("*.columns"))) scope[[name]] <- read_frame(name)
  eval(parse("setup.R"), scope)
  fit <- parse("fit.R")
  rounds <- if (folder == tail(folders, 1)) as.integer(arguments[2]) else 1
  seconds <- replicate(rounds, system.time(scope$fitted <- eval(fit, scope))[["elapsed"]])
  writeBin(seconds, "seconds")
  writeBin(as.double(eval(parse("answer.R"), scope)), "answer")
}
