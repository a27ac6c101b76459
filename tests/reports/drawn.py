"""Reading back what a figure draws."""

import numpy as np


def panel(figure, title):
    """The first whose title starts so."""
    return next(axes for axes in figure.axes if axes.get_title("left").startswith(title))


def artists(axes, label):
    return [found for found in axes.get_children() if found.get_label() == label]


def curve(axes, label):
    (line,) = artists(axes, label)
    return line.get_xydata().T


def dots(axes, label):
    return np.concatenate([np.asarray(found.get_offsets()) for found in artists(axes, label)]).T


def outline(axes, label):
    """The corners of a shaded area."""
    return np.concatenate([path.vertices for path in artists(axes, label)[0].get_paths()]).T
