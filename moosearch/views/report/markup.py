"""Small pieces of HTML, in which users' text stays text."""

import html
from collections.abc import Iterable
from typing import Any

from moosearch.views.terminal.console import cell_text


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{html.escape(str(line))}</p>" for line in lines)


def cell(value: Any, heading: str = "") -> str:
    """A narrow screen shows ``heading`` beside the value."""
    kind = ' class="number"' if isinstance(value, int | float) else ""
    return f'<td{kind} data-heading="{html.escape(heading)}">{html.escape(cell_text(value))}</td>'


def table(header: Iterable[str], rows: Iterable[str], kind: str = "") -> str:
    heads = "".join(f"<th>{html.escape(name).replace('_', '_<wbr>')}</th>" for name in header)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll"><table class="{kind}"><thead><tr>{heads}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )
