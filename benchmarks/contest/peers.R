# Usage: Rscript peers.R scam|scasm SHAPE FILE
# FILE has three lines for each fit: inputs, responses, and the inputs to predict at.
# Each line of output has a fit's CPU seconds and then its predictions, or NaN if it failed.
given <- commandArgs(trailingOnly = TRUE)
if (given[1] == "scam") suppressMessages(library(scam))
suppressMessages(library(mgcv))
words <- strsplit(given[2], " and ")[[1]]

smooth <- if (given[1] == "scasm") {
  signs <- c(increasing = "m+", decreasing = "m-", convex = "c+", concave = "c-")[words]
  paste0("bs = 'sc', xt = ", deparse(unname(signs)))
} else if (identical(words, "increasing") || identical(words, "decreasing")) {
  paste0("bs = 'mp", substr(words, 1, 1), "'")
} else {
  codes <- c(increasing = "mi", decreasing = "md", convex = "cx", concave = "cv")[words]
  paste0("bs = '", paste(codes, collapse = ""), "'")
}

lines <- lapply(strsplit(readLines(given[3]), " "), as.numeric)
for (first in seq(1, length(lines), by = 3)) {
  rows <- data.frame(x = lines[[first]], y = lines[[first + 1]])
  model <- as.formula(sprintf("y ~ s(x, k = %d, %s)", min(20, length(unique(rows$x))), smooth))
  used <- system.time(gcFirst = FALSE, {
    fit <- tryCatch(suppressWarnings(do.call(given[1], list(model, data = rows))), error = identity)
  })
  found <- if (inherits(fit, "error")) NaN else predict(fit, data.frame(x = lines[[first + 2]]))
  cat(used[["user.self"]] + used[["sys.self"]], found, "\n")
}
