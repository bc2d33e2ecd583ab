"""How a result shows itself, as text and in a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd

from moosearch.inputs.names import printable


class Shown(ABC):
    @abstractmethod
    def _shown(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        """The sentences above its table, the table, and the sentences below."""

    def __repr__(self) -> str:
        above, table, below = self._shown()
        lines = table.to_string(index=False, na_rep="", float_format="{:.4g}".format).splitlines()
        return "\n".join(map(printable, [*above, *lines, *below]))

    def _repr_html_(self) -> str:
        above, table, below = self._shown()
        before, after = ("".join(f"<p>{html.escape(line)}</p>" for line in part) for part in (above, below))
        return before + table.to_html(index=False, na_rep="", float_format="{:.4g}".format) + after
