"""Sampling weights."""

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.errors import InputError
from irlx.files.cells import numbers
from irlx.files.table import Table, first_of


def read_weights(table: Table, rows: pd.DataFrame, count: Floats) -> Floats:
    """(rows,) scaled to average 1 over the observations, of which each row has `count`."""
    weight, name = numbers(table, rows, ["weight"], advice=" ")[:, 0], table.written["weight"]
    if (i := first_of(weight < 0)) is not None:
        raise table.error(
            rows.index[i], f"{name} is {weight[i]:.15g}, and a sampling weight cannot be negative."
        )
    if not weight @ count > 0:
        raise InputError(f"Every {name} of {table.name} is 0.")
    # A weight of 0 keeps its row, and with it the order of the others.
    return np.maximum(weight / np.average(weight, weights=count), 1e-12)
