"""A design that a run keeps beside its front: a pick, or a plain design or runner-up shown with one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.errors import InputError
from moosearch.runs.design import Design
from moosearch.search.judge import Judge, estimate_of
from moosearch.search.need import Need, parse_condition
from moosearch.search.problem import Problem
from moosearch.search.recommendation import OnPaper, Proof, Recommendation

FORMAT_VERSION = 2


@dataclass(frozen=True)
class SavedDesign:
    """What cannot be worked out again from the genes. See the fields of `Design` and `Recommendation`."""

    genes: Genes
    values: Floats
    need: Need | None = None
    gap: float | None = None
    chance: float | None = None
    on_paper: OnPaper | None = None
    wanted_chance: float | None = None
    baseline: str | None = None
    refinement: dict[str, Any] | None = None
    cautions: list[str] = field(default_factory=list)
    #: Whether its values are those of a refined front, which has the measured KL among its metrics.
    is_refined: bool = False

    @classmethod
    def of(cls, design: Design, genes: Genes, values: Floats) -> "SavedDesign":
        answer = design.recommendation
        return cls(
            genes,
            values,
            need=answer.need if answer else None,
            gap=answer.proof.gap if answer and answer.proof else None,
            chance=answer.chance if answer else None,
            on_paper=answer.on_paper if answer else None,
            wanted_chance=answer.wanted_chance if answer else None,
            baseline=design.baseline,
            refinement=design.refinement,
            cautions=design.cautions,
        )

    def to_json(self) -> dict[str, Any]:
        need = self.need.to_json() if self.need else None
        return {"format_version": FORMAT_VERSION} | vars(self) | {"need": need}

    @classmethod
    def from_json(cls, document: Mapping[str, Any], problem: Problem) -> "SavedDesign":
        if document["format_version"] > FORMAT_VERSION:
            raise InputError("This pick was saved by a later release of moosearch. Upgrade moosearch.")
        if document["format_version"] == 1:
            document = _from_version_1(document, problem)
        return cls(
            np.array(document["genes"], problem.gene_type),
            np.array(document["values"], float),
            need=Need.from_json(document["need"], problem.metrics) if document["need"] else None,
            gap=document["gap"],
            chance=document["chance"],
            on_paper=OnPaper(*document["on_paper"]) if document["on_paper"] else None,
            wanted_chance=document.get("wanted_chance"),
            baseline=document["baseline"],
            refinement=document["refinement"],
            cautions=document["cautions"],
            is_refined=is_refined(document),
        )

    def recommendation(self, problem: Problem) -> Recommendation | None:
        """The answer that it was, if it was picked for a need."""
        if self.need is None:
            return None
        # Its chance is stored, and its spare copies are in its values, so it is judged on paper alone.
        judge = Judge(problem, self.need.on_paper.in_terms_of_loss(problem.metrics))
        design = judge.in_full(judge.measured_before(self.genes[None], self.values[None]))
        return Recommendation(
            self.need,
            design,
            estimate_of(problem, design),
            Proof.about(problem, self.need, self.gap),
            on_paper=self.on_paper,
            wanted_chance=self.wanted_chance,
            stored_chance=self.chance,
        )


def is_refined(document: Mapping[str, Any]) -> bool:
    """`SavedDesign.is_refined`, which says with which problem the document is to be read."""
    return bool(document.get("is_refined"))


def _from_version_1(old: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """Version 1 kept sentences: the need, and the warnings on thin margins that are now worked out anew."""
    details = old["details"]
    need = _parsed_need(details["need"], problem) if "need" in details else None
    without_chance = details.get("without_chance")
    return {
        "genes": old["genes"],
        "values": old["values"],
        "need": need.to_json() if need else None,
        "gap": details.get("gap"),
        "chance": details.get("chance"),
        "on_paper": [without_chance[need.metric.name], without_chance["chance"]]
        if need and without_chance
        else None,
        "baseline": details.get("baseline"),
        "refinement": details.get("refinement"),
        "cautions": [text for text in old["warnings"] if not text.startswith("Warning: the margin on ")],
    }


def _parsed_need(text: str, problem: Problem) -> Need:
    """From a sentence such as "minimize cost where accuracy >= 97 %, batch <= 8 with chance 0.9"."""
    text, _, chance = text.partition(" with chance ")
    goal, _, listed = text.partition(" where ")
    direction, _, name = goal.partition(" ")
    labels = problem.formulation.space.fixable_labels()
    conditions = {term: parse_condition(term, labels) for term in listed.split(", ") if term}
    return Need(
        problem.metric(name),
        maximize=direction == "maximize",
        limits=tuple(problem.parse_limits([term for term in conditions if conditions[term] is None])),
        conditions=tuple(filter(None, conditions.values())),
        chance=float(chance) if chance else None,
    )
