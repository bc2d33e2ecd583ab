"""Any algorithm, on a loss that is too dear to measure for all of its offspring.

An epoch is one *round*, in which some plans are measured on the next window of text. Most of them are new,
and are chosen by Thompson sampling (Thompson, Biometrika 25, 1933): a set of corrections is drawn from what
the measurements leave possible, the algorithm breeds a few thousand offspring under it, and some of the best
are measured. So a plan is tried either because it is expected to be good, or because little is known of it.

The rest of a round goes to *survivors*, the best of the measured plans. A plan that stays among the best is
thus measured on ever more text, and a clear loser costs a single window.

A round follows from the seed and the findings alone, so a resumed search goes on as it would have.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.search.algorithms import is_seeded, with_default_sizes
from moosearch.search.batch import Batch, nondominated
from moosearch.search.budget import Allowance, Budget
from moosearch.search.driver import Search, Stop, checkpoint_from_front
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.islands import TINY_SPACE
from moosearch.search.evolution.seeding import all_seeds
from moosearch.search.evolution.strategy import Context, State, Strategy
from moosearch.search.measured.corrected import CorrectedModel, CorrectedProblem, LogLoss
from moosearch.search.measured.error_factors import CorrectedLoss
from moosearch.search.measured.trades import Trades
from moosearch.search.measured.verifier import MeasuredProblem
from moosearch.search.problem import Formulation
from moosearch.search.proposer import Proposer

# The numbers below are choices. docs/validation/search.md has the gains that they reach together.

# A round has this share of the samples so far, within these sizes. Small rounds learn sooner, and large ones
# spend less on breeding and keep more workers busy.
_ROUND_SHARE = 1 / 12
_SMALLEST_ROUND, _SMALLEST_ROUND_OF_A_FRONT, _LARGEST_ROUND = 8, 16, 48
_SURVIVORS_SHARE = 0.25
#: The number of survivors in a round that has no new plans.
_FINALISTS = 4
# The temperature of each draw in a round. A low one exploits, and a high one explores.
# For a front, each draw gives several plans.
_TEMPERATURES = (0.0, 0.3, 0.5, 0.5, 0.7, 1.0)
_TEMPERATURES_OF_A_FRONT = (0.0, 0.5, 1.0)
# The search under each draw: its evaluations, its sizes, and how many designs it
# starts from.
_SCREENED_OFFSPRING = 1500
_POP_SIZE, _N_OFFSPRINGS = 50, 200
_MOST_PARENTS = 100
#: Rounding a layer to a new format can take as long as many measurements. So breeding takes the loss of a
#: choice that no measured plan has made to be this much greater, as a logarithm.
_SURCHARGE_ON_NEW_CHOICES = 0.2
#: Plans are spread evenly in the logarithm of their loss plus this, since nobody tells smaller KLs apart.
_NEGLIGIBLE_LOSS = 2e-3


class Screening(Strategy):
    """Runs ``algorithm``, which is anything that a `Search` takes, on ``problem``.

    The state's archive is made anew in each epoch, since every measurement changes the loss of every plan.
    """

    resumes_exactly = False

    def __init__(self, problem: MeasuredProblem, algorithm: Any) -> None:
        self._problem = problem
        self._findings, self._terms = problem.findings, problem.terms
        self._algorithm = with_default_sizes(algorithm, _POP_SIZE, _N_OFFSPRINGS)
        # Whatever has been measured on the held-out text must have no say in what is chosen.
        self._evaluator = Evaluator(
            self._problem_under(self._findings.expected, Proposer(problem.formulation.space))
        )
        #: Whether rounds only tell the best plans apart, so that the winner is not one by luck.
        self.is_final = False
        starts = problem.starts
        if starts is None:
            starts = all_seeds(problem.base) if is_seeded(algorithm) else self._findings.sampled_genes
            starts = Evaluator(problem.base)(starts).best().genes
        self._starts = starts

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        verifier, findings = self._problem.verifier, self._findings
        # A round is empty if its window has seen all of its plans. Once that holds for all, nothing is left.
        for _ in range(verifier.gauge.selection_windows):
            window = findings.rounds % verifier.gauge.selection_windows
            genes = self._round(window, np.random.default_rng([context.seed, findings.rounds]))
            if len(genes):
                granted = allowance.take(len(genes))
                reached = verifier.sample(genes[:granted], window, allowance.left.seconds)
                allowance.give_back(granted - reached)
                return replace(state, archive=self.sampled_designs().best()), state.archive[:0]
            findings.add_samples(genes, window, np.zeros(0))
        return None

    def sampled_designs(self) -> Batch:
        """One design for each plan that has been sampled, with its expected loss."""
        genes = self._findings.sampled_genes
        return self._evaluator(genes[self._distinct(genes)])

    def best_plans(self) -> Batch:
        """The sampled designs whose plans no other beats, with the least loss first.

        Designs on unlike deployments seldom beat each other, however poor their plans. So the plans of each
        family are compared on one deployment: that of the plan with the least loss. With the loss as the only
        objective, all plans within the limits are given.
        """
        designs = self.sampled_designs()
        designs = designs[designs.violation <= 0] if (designs.violation <= 0).any() else designs.best()
        designs = designs[np.argsort(designs.scores[:, 0], kind="stable")]
        if not self._problem.is_front:
            return designs
        which = self._terms.plans(designs.genes).which
        is_best = np.zeros(len(designs), dtype=bool)
        for family in np.unique(self._terms.family[which]):
            rows = np.flatnonzero(self._terms.family[which] == family)
            together = self._terms.placed_like(designs.genes[rows], designs.genes[rows[0]], which[rows])
            is_best[rows] = nondominated(self._evaluator(together).scores)
        return designs[is_best]

    def _round(self, window: int, random: np.random.Generator) -> Genes:
        """The designs to measure next: the survivors that ``window`` has not seen, and then new ones."""
        findings, terms = self._findings, self._terms
        smallest = _SMALLEST_ROUND_OF_A_FRONT if self._problem.is_front else _SMALLEST_ROUND
        size = int(np.clip(_ROUND_SHARE * len(findings.samples), smallest, _LARGEST_ROUND))
        starts = self._starts[random.permutation(len(self._starts))[:_MOST_PARENTS]]
        best = self.best_plans() if findings.samples else self._evaluator(starts)
        best = best[terms.plan_loss(best.genes) > 0]
        survivor_count = _FINALISTS if self.is_final else round(_SURVIVORS_SHARE * size)
        survivors = best.genes[self._chosen(best, survivor_count, random)]
        if not findings.samples:
            survivors = np.vstack([self._least_lossy_start(), survivors])
        survivors = survivors[self._distinct(survivors)]

        sampled_keys = terms.keys(findings.sampled_genes)
        seen_here = {
            key for key, sample in zip(sampled_keys, findings.samples, strict=True) if sample.window == window
        }
        chosen = [survivors[[key not in seen_here for key in terms.keys(survivors)]]]
        if self.is_final:
            return chosen[0]

        parents = np.vstack([best.genes[self._chosen(best, _MOST_PARENTS, random)], starts])
        known = {*sampled_keys, *terms.keys(survivors)}
        temperatures = _TEMPERATURES_OF_A_FRONT if self._problem.is_front else _TEMPERATURES
        places = np.array_split(np.arange(size - len(survivors)), len(temperatures))
        for temperature, of_draw in zip(temperatures, places, strict=True):
            loss = findings.corrections.drawn(random, temperature, self._surcharges(np.vstack(chosen)))
            offspring = self._offspring(loss, parents, random)
            is_new = np.array([key not in known for key in terms.keys(offspring.genes)], dtype=bool)
            offspring = offspring[is_new & (terms.plan_loss(offspring.genes) > 0)]
            if self._problem.is_front:
                offspring = offspring.best()
            # A search that has found nothing within the limits yet learns from its nearest miss.
            if (offspring.violation <= 0).any() or not (best.violation <= 0).any():
                offspring = offspring[self._distinct(offspring.genes)]
                chosen.append(offspring.genes[self._chosen(offspring, len(of_draw), random)])
                known.update(terms.keys(chosen[-1]))
        return np.vstack(chosen)

    def _least_lossy_start(self) -> Genes:
        """No row or one. That end of a front may be the only design of its model that meets the limits."""
        losses = self._terms.plan_loss(self._starts)
        return self._starts[losses > 0][np.argsort(losses[losses > 0], kind="stable")[:1]]

    def _offspring(self, loss: CorrectedLoss, parents: Genes, random: np.random.Generator) -> Batch:
        """The best and the latest designs of a short search from ``parents``, under one drawn ``loss``."""
        problem = self._problem
        space = problem.formulation.space
        trades = Trades(space, self._terms, loss, parents, random, may_move=not problem.keeps_deployment)
        drawn = self._problem_under(loss.log_loss, trades)
        checkpoint = checkpoint_from_front(Evaluator(drawn)(parents).best(), evaluations=0, seconds=0.0)
        search = Search(drawn, self._algorithm, seed=int(random.integers(2**63)), checkpoint=checkpoint)
        evaluations = TINY_SPACE if drawn.size <= TINY_SPACE else _SCREENED_OFFSPRING
        if search.run(Budget(evaluations=evaluations)) == Stop.INTERRUPTED:
            raise KeyboardInterrupt
        return Batch.concatenate([search.state.archive, *search.state.populations, search.state.sample])

    def _problem_under(self, log_loss: LogLoss, proposer: Proposer) -> CorrectedProblem:
        problem = self._problem
        model = CorrectedModel(problem.base.formulation.model, self._terms, log_loss)
        formulation = Formulation(problem.formulation.space, model, proposer)
        objectives = [model.metrics[model.corrected], *problem.objectives[1:]]
        return CorrectedProblem(formulation, objectives, problem.limits)

    def _surcharges(self, pending: Genes) -> Floats:
        """[tables, term, choice]: the surcharge on each option that no sampled or ``pending`` design has."""
        terms = self._terms
        plans = terms.plans(np.vstack([self._findings.sampled_genes, pending]))
        layers = np.arange(terms.layers)
        surcharges = np.zeros((len(terms.family), plans.choices.shape[1], terms.most_choices))
        surcharges[:, layers] = _SURCHARGE_ON_NEW_CHOICES
        surcharges[terms.first_with_layer[plans.which], layers, plans.choices[:, layers]] = 0.0
        surcharges[:, layers] = surcharges[terms.first_with_layer, layers]
        return surcharges

    def _chosen(self, designs: Batch, count: int, random: np.random.Generator) -> Indices:
        """At most ``count`` rows: the best by one objective, and otherwise some from all over the front."""
        if not self._problem.is_front or len(designs) <= count:
            order = np.lexsort((designs.scores[:, 0], designs.violation))
            return np.asarray(
                order[designs.violation[order] <= designs.violation.min(initial=np.inf)][:count]
            )
        positions = loss_positions(designs)
        rows: list[int] = []
        for target in (random.permutation(count) + random.random(count)) / max(count, 1):
            distances = np.abs(positions - target)
            distances[rows] = np.inf
            rows.append(int(distances.argmin()))
        return np.array(rows, dtype=np.intp)

    def _distinct(self, genes: Genes) -> Indices:
        """The first row of each plan."""
        first_rows: dict[bytes, int] = {}
        for row, key in enumerate(self._terms.keys(genes)):
            first_rows.setdefault(key, row)
        return np.array(list(first_rows.values()), dtype=np.intp)


def loss_positions(designs: Batch) -> Floats:
    """[design]: where each lies between the least loss and the greatest, from 0 to 1."""
    log_losses = np.log(designs.scores[:, 0] + _NEGLIGIBLE_LOSS)
    return np.asarray((log_losses - log_losses.min()) / (np.ptp(log_losses) or 1.0))
