"""Which designs the report leads with: each saved pick with its alternatives, or else the knee."""

from dataclasses import dataclass, field
from typing import NamedTuple

from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.run import Run
from moosearch.views.answer_text import advice_sentences, caveats, risk_sentences
from moosearch.views.front_data import knee_name
from moosearch.wording.refining import design_verdict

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
    knee = run.design(knee_name(run))
    remark = "This is the knee of the front. No need has been stated yet: `moosearch pick` answers one."
    return [Answer(knee, "A balanced choice", [remark, *caveats(knee)])]


def _answer_to(pick: Design, with_alternatives: bool) -> Answer:
    """The answer for one pick, in the terminal's sentences."""
    if pick.recommendation is None:
        verdicts = [design_verdict(pick.refinement)] if pick.refinement else []
        return Answer(pick, "A saved design", [*verdicts, *caveats(pick)])
    title, advice = f"To {pick['need']}", pick.advice
    closing = [*caveats(pick), pick["gap_note"]]
    if not with_alternatives or not isinstance(advice, Advice):
        return Answer(pick, title, [*risk_sentences(pick), *closing])

    alternatives = []
    if advice.plain and advice.plain.name != pick.name:
        alternatives.append(Alternative(f"plain {advice.plain['baseline']}", advice.plain))
    elif advice.best_mix:
        alternatives.append(Alternative("the best mix", advice.best_mix))
    alternatives += [Alternative("runner-up", design) for design in advice.runner_up_designs]
    remarks = [*risk_sentences(pick), *advice_sentences(pick, advice), *closing]
    return Answer(pick, title, remarks, alternatives)
