"""Tables as named arrays, which NumPy can store without pickling.

A column of numbers is the array ``<prefix>.column.<name>``. A column of text is stored there as codes, each
of which is a place in ``<prefix>.texts.<name>``. The code -1 stands for a blank.
"""

import numpy as np
import pandas as pd

from moosearch.arrays import NamedArrays


def table_to_arrays(table: pd.DataFrame, prefix: str) -> NamedArrays:
    arrays: NamedArrays = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            arrays[f"{prefix}.column.{name}"] = column.to_numpy()
        else:
            codes, texts = pd.factorize(column)
            arrays[f"{prefix}.column.{name}"] = codes
            arrays[f"{prefix}.texts.{name}"] = np.array([str(text) for text in texts], dtype=str)
    return arrays


def table_from_arrays(arrays: NamedArrays, prefix: str) -> pd.DataFrame:
    columns = {}
    for key, cells in arrays.items():
        if not key.startswith(f"{prefix}.column."):
            continue
        name = key.removeprefix(f"{prefix}.column.")
        texts = arrays.get(f"{prefix}.texts.{name}")
        if texts is None:
            columns[name] = cells
        else:
            # The code -1 takes the last entry, which is the blank.
            columns[name] = np.array([*texts.tolist(), None], dtype=object)[cells]
    return pd.DataFrame(columns)
