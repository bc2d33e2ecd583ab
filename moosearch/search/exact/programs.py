"""Lower bounds and plans for one knapsack: by Lagrangian duality, and by linear and integer programs.

For any duals of at least 0 on the rows, the least of ``objective + duals . (rows - room)`` over all plans
is a lower bound. It is a sum of minima over layers, so it is exact whatever the solver's tolerances are. The
linear program only serves to find the best duals.
"""

import numpy as np

from moosearch.arrays import Floats, Genes, Mask
from moosearch.search.exact.knapsack import Knapsack, Row
from moosearch.search.exact.quiet import native_output_discarded

#: Duals by the total and sign of a row.
Duals = dict[tuple[str, float], float]

# Rows and objective are scaled to about this, far above the solver's absolute tolerances.
_MAGNITUDE = 1e4
_INFEASIBLE = 2
_ZOOMS, _POINTS_PER_ZOOM = 3, 7


class Program:
    """Minimise ``sign * total`` over a knapsack. Every bound is on that, and infinite if no plan fits."""

    def __init__(self, knapsack: Knapsack, total: str, sign: float) -> None:
        self.knapsack = knapsack
        self._costs = knapsack.parts(total, sign)
        self._constant = knapsack.fixed(total, sign)
        self._own_row = next((row for row in knapsack.rows if (row.total, row.sign) == (total, sign)), None)
        self._rows = [row for row in knapsack.rows if row is not self._own_row]

    def dual_bound_at(self, duals: Duals) -> float:
        return self._capped(self._regrets(duals)[0])

    def single_row_bound(self, rows: list[Row] | None = None) -> float:
        """The best bound that relaxing one row at a time gives. It takes about a millisecond a row."""
        options, levels, (least,) = self.knapsack.cheapest(self._costs[None])
        bound = least + self._constant
        for row in self._rows if rows is None else rows:
            parts, room = self.knapsack.parts(row.total, row.sign), self.knapsack.room(row)
            if self.knapsack.sums(parts, options, levels)[0] <= room:
                continue  # The cheapest plan of all meets this row, so its best dual is 0.
            spreads = [np.ptp(table[self.knapsack.allowed]) for table in (self._costs, parts)]
            if min(spreads) == 0:
                continue
            low, high = np.log10(spreads[0] / spreads[1]) + np.array([-6.0, 6.0])
            for _ in range(_ZOOMS):
                exponents = np.linspace(low, high, _POINTS_PER_ZOOM + 2)
                duals = 10 ** exponents[1:-1]
                values = self.knapsack.cheapest(self._costs + duals[:, None, None, None] * parts)[2]
                values += self._constant - duals * room
                best = int(values.argmax())
                bound, low, high = max(bound, values[best]), exponents[best], exponents[best + 2]
        return self._capped(bound)

    def best_duals(self, scale: float) -> Duals | None:
        """The duals of the linear relaxation, or None if it has no solution. ``scale`` is near its value."""
        # SciPy's solvers take longer to import than a short search to run, and only a pick needs them.
        from scipy.optimize import linprog

        model = _Model(self.knapsack, self._costs, self._rows, self.knapsack.allowed, scale)
        result = linprog(
            model.costs,
            A_ub=model.loads if self._rows else None,
            b_ub=model.rooms if self._rows else None,
            A_eq=model.choose_one,
            b_eq=model.chosen,
            method="highs-ds",
        )
        if result.status == _INFEASIBLE:
            return None
        if not result.success or not self._rows:
            return {}
        duals = np.maximum(-result.ineqlin.marginals, 0) * model.row_scales / model.cost_scale
        return {(row.total, row.sign): float(dual) for row, dual in zip(self._rows, duals, strict=True)}

    def solve_core(
        self, duals: Duals, alternatives: int, tolerance: float, nodes: int
    ) -> tuple[float, Genes]:
        """Solve in whole choices, among those that are cheapest at ``duals`` and a number of alternatives.

        Returns a bound on the whole knapsack, and the plan if one was found.
        """
        from scipy.optimize import Bounds, LinearConstraint, milp

        relaxed, regrets = self._regrets(duals)
        rows = [*self._rows, *([self._own_row] if self._own_row else [])]
        useful = _undominated(self.knapsack, self._costs, rows) & np.isfinite(regrets)
        ordered = np.sort(regrets[useful])
        threshold = ordered[min(len(regrets) + alternatives, len(ordered) - 1)]
        core = useful & (regrets <= threshold)
        outside = relaxed + regrets[useful & ~core].min(initial=np.inf)
        model = _Model(self.knapsack, self._costs, rows, core, relaxed)
        constraints = [LinearConstraint(model.choose_one, model.chosen, model.chosen)]
        if rows:
            constraints.append(LinearConstraint(model.loads, -np.inf, model.rooms))
        # HiGHS prints a line of its own now and then, whatever its settings.
        with native_output_discarded():
            result = milp(
                model.costs,
                constraints=constraints,
                integrality=np.ones(len(model.costs)),
                bounds=Bounds(0, 1),
                options={"mip_rel_gap": tolerance, "node_limit": nodes},
            )
        no_plan = np.zeros((0, len(self.knapsack.additive.options)), dtype=np.int16)
        if result.x is None:
            return self._capped(outside if result.status == _INFEASIBLE else relaxed), no_plan
        dual_bound = result.fun if result.mip_dual_bound is None else result.mip_dual_bound
        inside = dual_bound / model.cost_scale + self._constant
        return max(relaxed, min(inside, outside)), model.plan(result.x)

    def _regrets(self, duals: Duals) -> tuple[float, Floats]:
        costs, constant = self._costs, self._constant
        for row in self._rows:
            if dual := duals.get((row.total, row.sign), 0.0):
                costs = costs + dual * self.knapsack.parts(row.total, row.sign)
                constant -= dual * self.knapsack.room(row)
        least, regrets = self.knapsack.regrets(costs)
        return least + constant, regrets

    def _capped(self, bound: float) -> float:
        most = np.inf if self._own_row is None else self._own_row.most
        return np.inf if bound > most + 1e-9 * abs(most) else float(bound)


class _Model:
    """The solver's matrices: a variable for each choice, then one for each level of each group."""

    def __init__(
        self, knapsack: Knapsack, costs: Floats, rows: list[Row], choices: Mask, scale: float
    ) -> None:
        from scipy import sparse

        self._knapsack = knapsack
        self._choices = np.nonzero(choices & _undominated(knapsack, costs, rows, choices))
        layer, level, _ = self._choices
        layer_count, level_count, _ = choices.shape
        level_variables = np.zeros(knapsack.group_count * level_count)
        self.cost_scale = _MAGNITUDE / (abs(scale) or float(np.abs(costs[self._choices]).max()) or 1.0)
        self.costs = np.append(costs[self._choices] * self.cost_scale, level_variables)
        self.row_scales = np.array([_MAGNITUDE / (abs(row.most) or 1.0) for row in rows])
        self.rooms = np.array([knapsack.room(row) for row in rows]) * self.row_scales
        self.loads = np.array(
            [
                np.append(factor * knapsack.parts(row.total, row.sign)[self._choices], level_variables)
                for row, factor in zip(rows, self.row_scales, strict=True)
            ]
        )
        # A layer's choices at a level add up to its group's variable for that level, and those add up to 1.
        slots = np.arange(layer_count * level_count)
        levels = np.arange(len(level_variables))
        group_level = knapsack.group[slots // level_count] * level_count + slots % level_count
        equation = np.concatenate([layer * level_count + level, slots, len(slots) + levels // level_count])
        variable = np.concatenate([np.arange(len(layer)), len(layer) + group_level, len(layer) + levels])
        factor = np.concatenate([np.ones(len(layer)), -np.ones(len(slots)), np.ones(len(levels))])
        self.choose_one = sparse.csc_array((factor, (equation.astype(np.int32), variable.astype(np.int32))))
        self.chosen = np.append(np.zeros(len(slots)), np.ones(knapsack.group_count))

    def plan(self, solution: Floats) -> Genes:
        layer, level, option = (axis[solution[: len(axis)] > 0.5] for axis in self._choices)
        options = np.zeros(len(self._knapsack.group), dtype=np.intp)
        levels = np.zeros(self._knapsack.group_count, dtype=np.intp)
        options[layer], levels[self._knapsack.group[layer]] = option, level
        return self._knapsack.genes(options, levels)


def _undominated(knapsack: Knapsack, costs: Floats, rows: list[Row], among: Mask | None = None) -> Mask:
    """The choices that no other option of the same layer and level matches or beats in every sum."""
    among = knapsack.allowed if among is None else among
    no_worse = among[..., :, None] & among[..., None, :]
    for table in (costs, *(knapsack.parts(row.total, row.sign) for row in rows)):
        no_worse &= table[..., :, None] <= table[..., None, :]
    earlier = np.triu(np.ones(no_worse.shape[-2:], dtype=bool), k=1)
    return np.asarray(among & ~(no_worse & (earlier | ~no_worse.swapaxes(-1, -2))).any(axis=-2))
