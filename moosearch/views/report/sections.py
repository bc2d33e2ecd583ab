"""The values that the report's templates lay out. They are plain text and numbers, never markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.views.answer_text import opening_sentences, setup_text
from moosearch.views.report.answers import Answer
from moosearch.views.report.wording import Number, folder_word, leading_names, shown_numbers
from moosearch.views.terminal.details import makeup_text
from moosearch.wording.numbers import interval_text

_VERIFICATION_COLUMNS = ("subject", "quantity", "unit", "predicted", "measured", "standard_error")


@dataclass(frozen=True)
class Figure:
    """One of a design's numbers, as the page shows it."""

    number: Number
    #: The value in ``number.unit``. NaN means that it is unknown.
    value: float
    #: The range in which the real value is likely to lie, in words. It is empty if there is none to show.
    likely: str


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
    #: The sentences that the terminal opens with.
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

    return AnswerCard(
        title=answer.title,
        design_name=design.name,
        facts=opening_sentences(design),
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
    facts = [setup_text(design) if "hardware" in design.labels else "", makeup_text(design)]
    return DesignRow(
        name=design.name,
        role=role,
        facts=[fact for fact in facts if fact],
        figures=[_figure(design, number) for number in numbers],
    )


def _figure(design: Design, number: Number) -> Figure:
    ends = [end * number.scale for end in design.intervals.get(number.name, [])]
    return Figure(number, design.values[number.name] * number.scale, interval_text(number.metric, ends))
