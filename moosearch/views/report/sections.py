"""The values that the report's templates lay out. They are plain text and numbers, never markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.views.report.answers import Answer
from moosearch.views.report.wording import Number, folder_word, leading_names, shown_numbers
from moosearch.views.terminal.answer import settings_words
from moosearch.views.terminal.details import confidence_text, makeup_text

# The page gives errors in whole percent, and a smaller one would read as 0 %.
_SMALLEST_ERROR_SHOWN = 0.005
_VERIFICATION_COLUMNS = ("subject", "quantity", "unit", "predicted", "measured", "standard_error")


@dataclass(frozen=True)
class Figure:
    """One of a design's numbers, as the page shows it."""

    number: Number
    #: The value in ``number.unit``. NaN means that it is unknown.
    value: float
    #: The typical error as a share of the value, or None if there is none to show.
    error: float | None


@dataclass(frozen=True)
class DesignRow:
    """One design in a table of designs."""

    name: str
    #: Why the design is in the table.
    role: str
    #: Short lines that say what runs the design, and what it is made of.
    facts: list[str]
    #: One figure for each of the table's numbers.
    figures: list[Figure]


@dataclass(frozen=True)
class DesignTable:
    """Designs side by side, with a column for each number."""

    #: The heading of the column that says why each design is in the table.
    role_heading: str
    numbers: list[Number]
    rows: list[DesignRow]


@dataclass(frozen=True)
class AnswerCard:
    """The box in which the page presents an answer."""

    title: str
    design_name: str
    #: Short lines that say what runs the design, what it is made of, and how sure its numbers are.
    facts: list[str]
    figures: list[Figure]
    remarks: list[str]
    export_command: str
    #: The answer above its alternatives, or None if it has none.
    alternatives: DesignTable | None


@dataclass(frozen=True)
class Verification:
    """What `moosearch verify` measured of one design, beside what was predicted."""

    design_name: str
    #: A sentence that says how the design was measured.
    method: str
    headings: list[str]
    rows: list[list[str | float | None]]
    remarks: list[str]


def answer_card(run: Run, answer: Answer) -> AnswerCard:
    """The card of one answer. The metric that the design was picked for is its first figure."""
    names = leading_names(run)
    if answer.objective_name in run.metrics:
        other_names = [name for name in names if name != answer.objective_name]
        names = [answer.objective_name, *other_names]
    numbers = _numbers_named(run, names)

    design = answer.design
    alternatives = None
    if answer.alternatives:
        rows = [_design_row(design, "the answer", numbers)]
        for alternative in answer.alternatives:
            rows.append(_design_row(alternative.design, alternative.role, numbers))
        alternatives = DesignTable(role_heading="", numbers=numbers, rows=rows)

    facts = [_deployment_text(design), makeup_text(design), confidence_text(design)]
    return AnswerCard(
        title=answer.title,
        design_name=design.name,
        facts=[fact for fact in facts if fact],
        figures=[_figure(design, number) for number in numbers],
        remarks=answer.remarks,
        export_command=f"moosearch export {folder_word(run)} {design.name} --out {design.name}",
        alternatives=alternatives,
    )


def discovered_table(run: Run) -> DesignTable:
    """The table of the run's discovered models: the best for each objective, and the knee."""
    numbers = _numbers_named(run, leading_names(run))
    rows = []
    for discovered in run.discovered().to_dict("records"):
        rows.append(_design_row(run.design(discovered["name"]), discovered["best_for"], numbers))
    return DesignTable(role_heading="best for", numbers=numbers, rows=rows)


def verifications_of(run: Run) -> list[Verification]:
    """The measurements that `moosearch verify` has saved in the run."""
    return [_verification(record) for record in run.attachments("verifications").values()]


def _verification(record: Mapping[str, Any]) -> Verification:
    if "requests" in record:
        workload = f"{record['requests']:,} requests, at {record['requests_per_second']:.3g} a second"
    else:
        workload = f"{record['tokens']:,} tokens of {record['text']}, on {record['machine']}"
    return Verification(
        design_name=record["design"],
        method=f"Measured by {record['measured_by']} on {workload}.",
        headings=[column.replace("_", " ") for column in _VERIFICATION_COLUMNS],
        rows=[[row[column] for column in _VERIFICATION_COLUMNS] for row in record["rows"]],
        remarks=[*record["warnings"], *record["notes"]],
    )


def _numbers_named(run: Run, names: Sequence[str]) -> list[Number]:
    numbers = shown_numbers(run)
    return [numbers[name] for name in names]


def _design_row(design: Design, role: str, numbers: Sequence[Number]) -> DesignRow:
    facts = [_deployment_text(design), makeup_text(design)]
    return DesignRow(
        name=design.name,
        role=role,
        facts=[fact for fact in facts if fact],
        figures=[_figure(design, number) for number in numbers],
    )


def _figure(design: Design, number: Number) -> Figure:
    error = design.errors.get(number.name, 0.0)
    return Figure(
        number=number,
        value=design.values[number.name] * number.scale,
        error=error if error >= _SMALLEST_ERROR_SHOWN else None,
    )


def _deployment_text(design: Design) -> str:
    """What runs the design: its model, engine, hardware, batch and settings, as far as it has them."""
    labels = design.labels
    device_count = labels.get("devices")
    if labels.get("placed"):
        # A placed design need not use all of its machine, so the text names the devices that it does use.
        hardware = labels["placed"]
    elif device_count in (None, 1):
        hardware = labels.get("hardware")
    else:
        hardware = f"{device_count} \u00d7 {labels.get('hardware')}"

    parts = [labels.get("model"), labels.get("engine"), hardware]
    if labels.get("batch"):
        parts.append(f"batch {labels['batch']}")
    parts.extend(settings_words(design))
    return ", ".join(str(part) for part in parts if part)
