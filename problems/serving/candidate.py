"""One model on one engine, with all its deployments: the names and descriptions of its designs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Genes, Indices
from moosearch.design.choices import LayerChoices
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.design.pruning import pruned_shape
from moosearch.models.language import LanguageModel
from moosearch.search.exact.tables import Tables
from moosearch.simulators.confidence import Confidence, confidence
from moosearch.simulators.serving.fitted import Calibration

from ..describing import design_names, plan_rows
from ..dropping import dropped_reasons
from .tables import load_refusal


@dataclass(frozen=True, eq=False)
class Candidate:
    choices: LayerChoices
    sensitivity: Sensitivity
    deployments: Sequence[Deployment]
    calibration: Calibration
    tables: Tables
    memory_parts: Tables
    #: The uncompressed model's score, or NaN.
    score: float

    @property
    def model(self) -> LanguageModel:
        return self.choices.model

    @property
    def engine(self) -> Engine:
        return self.choices.engine

    def labels(
        self, deployment: Indices, options: Genes, levels: Genes, *, name_engine: bool
    ) -> dict[str, list[Any]]:
        summaries = self.choices.summaries(options, levels)
        chosen = [self.deployments[index] for index in deployment.tolist()]
        place_of = {
            index: self._place(self.deployments[index], name_engine) for index in set(deployment.tolist())
        }
        places = [place_of[index] for index in deployment.tolist()]
        names = design_names(self.model.display_name, summaries["bits"], self.choices.levels, levels, places)
        return {
            "name": names,
            "model": [self.model.name] * len(chosen),
            "engine": [self.engine.name] * len(chosen),
            "hardware": [own.device.id for own in chosen],
            "devices": [own.devices for own in chosen],
            "batch": [own.batch for own in chosen],
            "kv_cache": [own.kv_cache for own in chosen],
            "split": [own.split for own in chosen],
            **summaries,
            "confidence": [own.grade for own in self.confidences(deployment, options, levels)],
            "sensitivity": [self.sensitivity.basis] * len(chosen),
        }

    def _place(self, deployment: Deployment, name_engine: bool) -> str:
        count = f"{deployment.devices}x" if deployment.devices > 1 else ""
        words = [f"{count}{deployment.device.short_name}", f"b{deployment.batch}"]
        if deployment.kv_cache != "F16":
            words.append(f"kv{deployment.kv_cache}")
        if "pipeline" in deployment.split and deployment.ranks > 1:
            words.append(f"pp{deployment.stages}")
        return "-".join([*words, self.engine.name] if name_engine else words)

    def confidences(self, deployment: Indices, options: Genes, levels: Genes) -> list[Confidence]:
        """How far the calibration vouches for each design."""
        names = np.array([fmt.name for fmt in self.choices.formats])
        used = self.choices.used_formats(options, levels)
        codes = deployment * 2 ** len(names) + used @ 2 ** np.arange(len(names))
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        distinct = [
            confidence(
                self.calibration,
                self.engine.name,
                self.choices.model,
                self.deployments[deployment[row]],
                names[used[row]].tolist(),
            )
            for row in first
        ]
        return [distinct[index] for index in inverse.tolist()]

    def layers(self, deployment: int, options: Genes, levels: Genes) -> list[dict[str, Any]]:
        """A row for each tensor of one design. Each column of shares sums to 1, or is all 0.

        A block's attention over its cache counts towards its first unit's latency, and the KL of pruning a
        block is spread over its tensors by what each loses.
        """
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
        by_unit = self.tables.parts("latency", deployment)[np.arange(len(options)), options, unit_levels]
        latency = np.zeros(len(tensors))
        for unit, milliseconds in zip(map(list, self.choices.units), by_unit, strict=True):
            latency[unit] = milliseconds * size[unit] / max(size[unit].sum(), 1)
        return plan_rows(plan.columns(), parameters, size=size, latency=latency, kl=kl)

    def reasons(self, deployment: int, options: Genes, levels: Genes) -> list[str]:
        """Why one design cannot run, or is outside the search's own limit on dropped blocks."""
        totals = self.tables.totals(np.array([deployment]), options[None], levels[None])
        where, caps = self.deployments[deployment], self.tables.caps
        reasons: list[str | None] = []
        if (needed := totals["resident"][0]) > (offered := caps["resident"][deployment]):
            offers = (
                f"{where.device.name} offers"
                if where.devices == 1
                else f"{where.devices} x {where.device.name} offer"
            )
            digits = next((n for n in range(1, 9) if round(needed / 1e9, n) != round(offered / 1e9, n)), 9)
            advice = "more devices, a smaller batch" if where.batch > 1 else "more devices"
            reasons.append(
                f"It does not fit in memory: it needs {needed / 1e9:.{digits}f} GB, and {offers} "
                f"{max(offered, 0) / 1e9:.{digits}f} GB. Try {advice} or a smaller model."
            )
        if "dropped" in caps:
            dropped, most = int(totals["dropped"][0]), int(caps["dropped"][deployment])
            reasons += dropped_reasons(dropped, most, len(self.model.blocks))
        plan = self.choices.plan(options, levels)
        for tensor, fmt in zip(self.model.tensors, plan.formats, strict=True):
            if shape := pruned_shape(tensor.shape, plan.level(tensor)):
                reasons.append(load_refusal(self.choices, where, shape, fmt))
        return [reason for reason in dict.fromkeys(reasons) if reason]
