"""Which designs the report leads with: each saved pick with its alternatives, or else the knee."""

from dataclasses import dataclass, field
from typing import NamedTuple

from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.run import Run
from moosearch.views.front_data import knee_name
from moosearch.views.terminal.answer import no_mix_sentences, plain_text

# Finding a pick's alternatives takes a search, so only the latest picks get them. The number is a choice
# between the time to write a report and how much it says of earlier picks.
_MOST_PICKS_WITH_ALTERNATIVES = 3


class Alternative(NamedTuple):
    """Another design for the same need as an answer."""

    #: Why the design is shown, such as ``runner-up``.
    role: str
    design: Design


@dataclass(frozen=True)
class Answer:
    """A design that the report recommends, with what it says about it."""

    design: Design
    title: str
    remarks: list[str]
    alternatives: list[Alternative] = field(default_factory=list)

    @property
    def is_pick(self) -> bool:
        """Whether the design answers a stated need. The knee does not."""
        return self.design.recommendation is not None

    @property
    def objective_name(self) -> str:
        """The metric that the design was picked for, or an empty string if it is not a pick."""
        recommendation = self.design.recommendation
        return recommendation.need.metric.name if recommendation else ""


def answers_of(run: Run) -> list[Answer]:
    """An answer for each of the run's saved picks, the latest first. Without a pick, the knee is the one."""
    answers: list[Answer] = []
    for name in reversed(run.attachments("picks")):
        with_alternatives = len(answers) < _MOST_PICKS_WITH_ALTERNATIVES
        answers.append(_answer_to(run.design(name), with_alternatives))
    if answers:
        return answers
    remark = "This is the knee of the front. No need has been stated yet: `moosearch pick` answers one."
    return [Answer(run.design(knee_name(run)), "A balanced choice", [remark])]


def _answer_to(pick: Design, with_alternatives: bool) -> Answer:
    """The answer for one pick. It leads with the design that the terminal recommends, which may be plain."""
    title = f"To {pick['need']}"
    advice = pick.advice
    if not with_alternatives or not isinstance(advice, Advice):
        return Answer(pick, title, [pick["gap_note"], *_risks(pick)])

    recommended = advice.recommended(pick)
    alternatives = []
    if recommended is pick:
        remarks = [plain_text(pick, advice), pick["gap_note"]]
        if advice.plain and advice.plain.name != pick.name:
            alternatives.append(Alternative(f"plain {advice.plain['baseline']}", advice.plain))
    else:
        remarks = no_mix_sentences(pick, advice)
        alternatives.append(Alternative("the best mix", pick))
    for design in advice.runner_up_designs:
        alternatives.append(Alternative("runner-up", design))
    return Answer(recommended, title, [*remarks, *_risks(recommended)], alternatives)


def _risks(design: Design) -> list[str]:
    """The sentences that say how the real design might fall short of its numbers."""
    notes = [design[key] for key in ("headroom_note", "chance_note") if design.details.get(key)]
    return [*notes, *design.warnings]
