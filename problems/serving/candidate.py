"""One model on one engine, with all its deployments: the names and descriptions of its designs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Genes, Indices, Values
from moosearch.design.choices import LayerChoices
from moosearch.design.deployment import Deployment, Offload
from moosearch.design.engines import Engine
from moosearch.design.pruning import pruned_shape
from moosearch.models.language import LanguageModel
from moosearch.search.exact.tables import Tables
from moosearch.simulators.confidence import Confidence, confidences
from moosearch.simulators.serving.fitted import Calibration

from ..describing import design_names, plan_rows
from ..dropping import dropped_reasons
from .tables import MS_PER_REQUEST, SIMULATED_BATCHES


class Designs(NamedTuple):
    """Designs of one candidate. Each array has a row for each."""

    #: Numbers among the candidate's own deployments and offloads.
    deployment: Indices
    layout: Indices
    load: Indices
    options: Genes
    levels: Genes

    def totals(self, tables: Tables) -> Values:
        return tables.totals(self.deployment, self.options, self.levels, self.load, self.layout)


@dataclass(frozen=True, eq=False)
class Candidate:
    choices: LayerChoices
    sensitivity: Sensitivity
    #: Each without its batch and its offload, which are genes of their own.
    deployments: Sequence[Deployment]
    offloads: Sequence[Offload]
    calibration: Calibration
    tables: Tables
    memory_parts: Tables
    #: The uncompressed model's score, or NaN.
    score: float
    _plain: dict[bool, list[tuple[str, Genes]]] = field(default_factory=dict)

    @property
    def model(self) -> LanguageModel:
        return self.choices.model

    @property
    def engine(self) -> Engine:
        return self.choices.engine

    @property
    def unpruned(self) -> Genes:
        """The levels of a plan that prunes nothing."""
        return np.zeros(len(self.model.blocks), dtype=np.int16)

    def plain_options(self, imatrix: bool) -> list[tuple[str, Genes]]:
        """The name and the options of each uniform format and preset."""
        if imatrix not in self._plain:
            self._plain[imatrix] = list(self.choices.baselines(imatrix=imatrix))
        return self._plain[imatrix]

    def deployment(self, number: int, layout: int, load: int) -> Deployment:
        own, offload = self.deployments[number], self.offloads[layout] if self.offloads else None
        is_used = offload and (offload.cpu_blocks or offload.cpu_expert_blocks)
        return replace(own, batch=own.batch * load, offload=offload if is_used else None)

    def labels(self, designs: Designs, *, name_engine: bool, has_host: bool) -> dict[str, list[Any]]:
        summaries, count = self.choices.summaries(designs.options, designs.levels), len(designs.load)
        chosen = [self.deployments[number] for number in designs.deployment.tolist()]
        batches = (designs.load * [own.batch for own in chosen]).astype(int).tolist()
        counts = np.array([(own.cpu_blocks, own.cpu_expert_blocks) for own in self.offloads] or [(0, 0)])
        whole, experts = counts[designs.layout].T.tolist()
        words = {
            number: self._place(self.deployments[number], name_engine)
            for number in set(designs.deployment.tolist())
        }
        places = [
            f"{words[number][0]}-b{batch}{f'-cpu{n}' * bool(n)}{f'-cpumoe{m}' * bool(m)}{words[number][1]}"
            for number, batch, n, m in zip(designs.deployment.tolist(), batches, whole, experts, strict=True)
        ]
        bits, levels = summaries["bits"], self.choices.levels
        return {
            "name": design_names(self.model.display_name, bits, levels, designs.levels, places),
            "model": [self.model.name] * count,
            "engine": [self.engine.name] * count,
            "hardware": [own.device.id for own in chosen],
            "devices": [own.devices for own in chosen],
            "batch": batches,
            "kv_cache": [own.kv_cache for own in chosen],
            "split": [own.split for own in chosen],
            **({"cpu_blocks": whole, "cpu_expert_blocks": experts} if has_host else {}),
            **summaries,
            "confidence": [own.grade for own in self.confidences(designs)],
            "sensitivity": [self.sensitivity.basis] * count,
        }

    def _place(self, deployment: Deployment, name_engine: bool) -> tuple[str, str]:
        """What a name says of a deployment before its batch, and after it."""
        words = [f"kv{deployment.kv_cache}"] * (deployment.kv_cache != "F16")
        if deployment.ranks > 1:
            words += [f"pp{deployment.stages}"] * ("pipeline" in deployment.split) + ["ep"] * (
                deployment.split == "expert"
            )
        words += [self.engine.name] * name_engine
        count = f"{deployment.devices}x" if deployment.devices > 1 else ""
        return count + deployment.device.short_name, "".join(f"-{word}" for word in words)

    def confidences(self, designs: Designs) -> list[Confidence]:
        """How far the calibration vouches for each design, at the simulated batch just below its own."""
        names = np.array([fmt.name for fmt in self.choices.formats])
        used = self.choices.used_formats(designs.options, designs.levels)
        load = SIMULATED_BATCHES[np.searchsorted(SIMULATED_BATCHES, designs.load, "right") - 1]
        codes = used @ 2 ** np.arange(len(names))
        _, first, of_design = np.unique(codes, return_index=True, return_inverse=True)
        format_sets = [frozenset(names[used[row]].tolist()) for row in first]
        rows_at: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)
        # How much is offloaded makes no difference, so one layout stands for all but the first.
        layout = np.where(designs.layout > 0, designs.layout.max(initial=0), 0)
        for row, point in enumerate(
            zip(designs.deployment.tolist(), layout.tolist(), load.tolist(), strict=True)
        ):
            rows_at[point].append(row)
        found: dict[int, Confidence] = {}
        for point, rows in rows_at.items():
            own = [format_sets[at] for at in of_design[rows]]
            each = confidences(self.calibration, self.engine.name, self.model, self.deployment(*point), own)
            found.update(zip(rows, each, strict=True))
        return [found[row] for row in range(len(load))]

    def layers(self, design: Designs) -> list[dict[str, Any]]:
        """A row for each tensor of one design. Each column of shares sums to 1, or is all 0.

        A block's attention over its cache counts towards its first unit's latency, and the KL of pruning a
        block is spread over its tensors by what each loses.
        """
        deployment, layout, load, options, levels = (part[0] for part in design)
        plan = self.choices.plan(options, levels)
        tensors, formats, pruning = self.model.tensors, plan.formats, plan.columns()["pruning"]
        shapes = [pruned_shape(tensor.shape, level) for tensor, level in zip(tensors, pruning, strict=True)]
        parameters = np.array([shape.parameters if shape else 0 for shape in shapes])
        size = np.array(
            [fmt.stored_bytes(shape) if shape else 0 for fmt, shape in zip(formats, shapes, strict=True)]
        )
        kl = np.array(list(map(self.sensitivity.tensor_kl, tensors, formats, pruning)))
        removed = np.array([tensor.shape.parameters for tensor in tensors]) - parameters
        block_of_tensor = np.array([-1 if tensor.block is None else tensor.block for tensor in tensors])
        for block in np.unique(block_of_tensor[removed > 0]).tolist():
            own = removed * (block_of_tensor == block)
            kl += self.sensitivity.block_kl(block, self.choices.levels[levels[block]]) * own / own.sum()
        unit_levels = self.choices.unit_levels(levels[None])[0]
        by_unit = self.tables.parts("latency", deployment, load, layout)[
            np.arange(len(options)), options, unit_levels
        ]
        latency = np.zeros(len(tensors))
        for unit, milliseconds in zip(map(list, self.choices.units), by_unit, strict=True):
            latency[unit] = milliseconds * size[unit] / max(size[unit].sum(), 1)
        return plan_rows(plan.columns(), parameters, size=size, latency=latency, kl=kl)

    def reasons(self, design: Designs) -> list[str]:
        """Why one design cannot run, or is outside the search's own limit on dropped blocks."""
        deployment, layout, load, options, levels = (part[0] for part in design)
        totals, where, caps = (
            design.totals(self.tables),
            self.deployment(deployment, layout, load),
            self.tables.caps,
        )
        reasons: list[str | None] = []
        if (needed := totals["resident"][0]) > (offered := caps["resident"][deployment]):
            offers = (
                f"{where.device.name} offers"
                if where.devices == 1
                else f"{where.devices} x {where.device.name} offer"
            )
            digits = next((n for n in range(1, 9) if round(needed / 1e9, n) != round(offered / 1e9, n)), 9)
            advice = "more devices, a smaller batch" if where.batch > 1 else "more devices"
            if self.engine.places_layers and not where.device.shared_memory:
                advice += ", more offload" if where.offload else ', offload to a "host"'
            reasons.append(
                f"It does not fit in memory: it needs {needed / 1e9:.{digits}f} GB, and {offers} "
                f"{max(offered, 0) / 1e9:.{digits}f} GB. Try {advice} or a smaller model."
            )
        if "host_bytes" in caps and (needed := totals["host_bytes"][0]) > caps["host_bytes"][deployment]:
            reasons.append(
                f"It does not fit in the host's memory: it needs {needed / 1e9:.1f} GB there, and has "
                f"{caps['host_bytes'][deployment] / 1e9:.1f} GB."
            )
        if (
            MS_PER_REQUEST in caps
            and (share := caps[MS_PER_REQUEST][deployment] / totals[MS_PER_REQUEST][0]) < 1
        ):
            reasons.append(f"All that you own of {where.device.name} meets {share:.0%} of the demand.")
        if "dropped" in caps:
            dropped, most = int(totals["dropped"][0]), int(caps["dropped"][deployment])
            reasons += dropped_reasons(dropped, most, len(self.model.blocks))
        plan = self.choices.plan(options, levels)
        for tensor, fmt in zip(self.model.tensors, plan.formats, strict=True):
            if shape := pruned_shape(tensor.shape, plan.level(tensor)):
                reasons.append(self.engine.load_refusal(self.model, where, shape, fmt))
        return [reason for reason in dict.fromkeys(reasons) if reason]
