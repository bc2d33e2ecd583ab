"""Figures at the width of a printed column."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import matplotlib

from moosearch.errors import InputError
from moosearch.inputs.names import quoted

#: In inches. They fit the two-column templates of both ACM and IEEE.
WIDTHS = {"column": 3.3, "page": 7.0}
#: Publishers refuse the Type 3 fonts that matplotlib embeds by default.
TRUETYPE = {"pdf.fonttype": 42, "ps.fonttype": 42}
_NARROWEST_INCHES, _WIDEST_INCHES = 2.5, 20.0
_LOOK = {"font.size": 7.5, "axes.titlesize": "medium", "axes.linewidth": 0.6, "savefig.dpi": 300}

_WIDTH: ContextVar[float | None] = ContextVar("width", default=None)


@contextlib.contextmanager
def paper_style(width: str | float = "column") -> Iterator[None]:
    """Draw and save plots for print: at their final size, with the legend above and TrueType fonts.

    Args:
        width: ``column`` (3.3 inches), ``page`` (7 inches), or a number of inches.

    Example::

        with ms.paper_style("column"):
            ms.plot_front(run).figure.savefig("front.pdf")
    """
    token = _WIDTH.set(_inches(width))
    try:
        with matplotlib.rc_context(_LOOK | TRUETYPE):  # type: ignore[arg-type]
            yield
    finally:
        _WIDTH.reset(token)


def paper_inches() -> float | None:
    """The width that `paper_style` has set, if any."""
    return _WIDTH.get()


def _inches(width: str | float) -> float:
    text = str(width).strip().lower()
    with contextlib.suppress(ValueError):
        if (
            _NARROWEST_INCHES
            <= (inches := WIDTHS.get(text) or float(text.removesuffix("in")))
            <= _WIDEST_INCHES
        ):
            return inches
    raise InputError(
        f"width: must be column, page, or inches from {_NARROWEST_INCHES:g} to {_WIDEST_INCHES:g}, not "
        f"{quoted(width)}."
    )
