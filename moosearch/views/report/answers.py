"""The top of the report: each saved pick with its alternatives, or without one the knee."""

import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.run import Run
from moosearch.views.front_data import knee_name
from moosearch.views.report.markup import cell, paragraphs, table
from moosearch.views.report.wording import Number, folder_word, leading_names, shown_numbers, sketch_warning
from moosearch.views.terminal.answer import no_mix_sentences, plain_text, settings_words
from moosearch.views.terminal.console import cell_text
from moosearch.views.terminal.details import confidence_text, discovered_title, makeup_text

# Each pick's alternatives take a search of their own.
_MOST_PICKS_WITH_RIVALS = 3


@dataclass(frozen=True)
class Answer:
    design: Design
    title: str
    remarks: list[str]
    #: Other designs for the same need, each with what it is.
    alternatives: list[tuple[str, Design]] = field(default_factory=list)

    @property
    def sought(self) -> str:
        """The name of the number that it was picked for, if it was."""
        return str(self.design.details.get("need", "")).partition(" ")[2].partition(" where ")[0]

    def names(self, run: Run) -> list[str]:
        return list(dict.fromkeys([*{self.sought} & run.metrics.keys(), *leading_names(run)]))


def answers_of(run: Run) -> list[Answer]:
    """The latest pick comes first."""
    picks = map(run.design, reversed(run.attachments("picks")))
    answers = [_answer_to(pick, place < _MOST_PICKS_WITH_RIVALS) for place, pick in enumerate(picks)]
    if answers:
        return answers
    advice = "This is the knee of the front. No need has been stated yet: `moosearch pick` answers one."
    return [Answer(run.design(knee_name(run)), "A balanced choice", [advice])]


def _answer_to(pick: Design, with_rivals: bool) -> Answer:
    """It leads with the design that the terminal recommends."""
    design, remarks, alternatives = pick, [pick["gap_note"]], list[tuple[str, Design]]()
    if with_rivals and isinstance(advice := pick.advice, Advice):
        if (design := advice.recommended(pick)) is not pick:
            remarks, alternatives = no_mix_sentences(pick, advice), [("the best mix", pick)]
        else:
            remarks.insert(0, plain_text(pick, advice))
            if advice.plain and advice.plain.name != pick.name:
                alternatives.append((f"plain {advice.plain['baseline']}", advice.plain))
        alternatives += [("runner-up", own) for own in advice.runner_up_designs]
    risks = [design[key] for key in ("headroom_note", "chance_note") if design.details.get(key)]
    return Answer(design, f"To {pick['need']}", [*remarks, *risks, *design.warnings], alternatives)


def answer_sections(run: Run, answers: Sequence[Answer]) -> Iterator[str]:
    shown = shown_numbers(run)
    numbers = [shown[name] for name in leading_names(run)]
    first, *earlier = (
        _answer(run, answer, [shown[name] for name in answer.names(run)]) for answer in answers
    )
    folded = f"<details><summary>Earlier picks ({len(earlier)})</summary>{''.join(earlier)}</details>"
    yield f'<section id="picks">{first}{folded if earlier else ""}</section>'
    rows = [(row["best_for"], run.design(row["name"])) for row in run.discovered().to_dict("records")]
    designs = _designs("best for", rows, numbers)
    # It stands here, and not above the answer, since a pick's proof does not rest on the front.
    warning = paragraphs(filter(None, [sketch_warning(run)]))
    yield f'<section id="discovered"><h2>{discovered_title(run)}</h2>{warning}{designs}</section>'


def _answer(run: Run, answer: Answer, numbers: Sequence[Number]) -> str:
    design = answer.design
    facts = filter(None, [_where(design), makeup_text(design), confidence_text(design)])
    command = html.escape(f"moosearch export {folder_word(run)} {design.name} --out {design.name}")
    alternatives = (
        _designs("", [("the answer", design), *answer.alternatives], numbers) if answer.alternatives else ""
    )
    return (
        f'<article class="answer"><h2>{html.escape(answer.title)}</h2>{_opener(design)}{paragraphs(facts)}'
        f'<dl class="figures">{"".join(_figure(design, number) for number in numbers)}</dl>'
        f'<div class="hint">{paragraphs(answer.remarks)}</div>'
        f'<div class="command"><code>{command}</code><button type="button" data-copy>Copy</button></div>'
        f"</article>{alternatives}"
    )


def _figure(design: Design, number: Number) -> str:
    value = cell_text(design.values[number.name] * number.scale)
    error = design.errors.get(number.name, 0.0)
    tail = f"{number.unit} \u00b1{error:.0%}" if error >= 0.005 else number.unit
    amount = f"{value} <small>{html.escape(tail)}</small>" if value else "unknown"
    return f"<div><dt>{html.escape(number.label)}</dt><dd>{amount}</dd></div>"


def _where(design: Design) -> str:
    """What runs it. A placed design need not use all of its machine."""
    labels = design.labels
    count = labels.get("devices")
    hardware = (
        f"{count} \u00d7 {labels.get('hardware')}" if count not in (None, 1) else labels.get("hardware")
    )
    parts = [labels.get("model"), labels.get("engine"), labels.get("placed") or hardware]
    parts += [f"batch {labels['batch']}"] if labels.get("batch") else []
    return ", ".join(map(str, filter(None, [*parts, *settings_words(design)])))


def _opener(design: Design) -> str:
    name = html.escape(design.name)
    return f'<button type="button" data-design="{name}">{name}</button>'


def _designs(heading: str, designs: Iterable[tuple[str, Design]], numbers: Sequence[Number]) -> str:
    rows = (
        f"<td>{_opener(design)}{paragraphs(filter(None, [_where(design), makeup_text(design)]))}</td>"
        + cell(purpose, heading)
        + "".join(cell(design.values[number.name] * number.scale, number.title) for number in numbers)
        for purpose, design in designs
    )
    return table(["design", heading, *(number.title for number in numbers)], rows, "designs")
