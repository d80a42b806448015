"""The public tables of vectors, as arrays."""

import numpy as np

from tests import data


def labelled(name, standardize=False):
    """The points and their true classes."""
    columns = data.columns(name)
    points = np.column_stack([values for column, values in columns.items() if column not in ("id", "label")]) * 1.0
    if standardize:
        points = (points - points.mean(axis=0)) / np.where(points.std(axis=0) > 0, points.std(axis=0), 1)
    return points, columns["label"]
