# Rscript bam.R FOLDER FORMULA FAMILY: times mgcv's bam on the columns of doubles in a folder.
# A column `truth`, if there is one, is the right side without its offset, `log(exposure)`.
suppressMessages(library(mgcv))
given <- commandArgs(trailingOnly = TRUE)
files <- list.files(given[1], full.names = TRUE)
rows <- as.data.frame(lapply(files, function(file) readBin(file, "double", file.size(file) / 8)))
names(rows) <- basename(files)
if (!is.null(rows$region)) rows$region <- factor(rows$region)
taken <- system.time(fit <- bam(as.formula(given[2]), given[3], rows, discrete = TRUE))
error <- "null"
if (!is.null(rows$truth)) {
  error <- sqrt(mean((fit$linear.predictors - log(rows$exposure) - rows$truth)^2))
}
cat(sprintf('{"seconds": %f, "error": %s}\n', taken[[1]] + taken[[2]], error))
