"""The record of a solve, and the values and proofs that follow from it."""

from shapedsl.records.prediction import Prediction, predict
from shapedsl.records.record import Record, files_read, record_solve
from shapedsl.records.training import with_training, with_training_if_found

__all__ = [
    "Prediction",
    "Record",
    "files_read",
    "predict",
    "record_solve",
    "with_training",
    "with_training_if_found",
]
