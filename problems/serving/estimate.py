"""The inputs for one given design, which has its numbers even if it cannot run."""

from dataclasses import replace

import numpy as np

from moosearch.arrays import Genes
from moosearch.design.choices import LayerChoices, plan_refusals, single_choice
from moosearch.design.pruning import LEVELS, NONE
from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import resolve_hardware
from moosearch.hardware.pricing import choose_pricing
from moosearch.inputs.names import fold
from moosearch.inputs.schema import as_list
from moosearch.search.configurable import Choice, Inputs

from .deployments import (
    deployment_refusals,
    deployments_by_engine,
    inventory_refusals,
    offloads,
    resolve_site,
)
from .inputs import gather, load_models_and_engines
from .settings import ServingSettings, is_auto
from .tables import Draft


def gather_estimate(settings: ServingSettings, choice: Choice) -> tuple[Inputs, Genes]:
    """Inputs in which each tensor has only its chosen format, and the level of each block."""
    models, engines = load_models_and_engines(settings)
    if choice.study.get("hardware"):
        # The price basis follows from all of a study's hardware, and must not change when one is singled out.
        with blame("hardware"):
            entries = [(entry, resolve_hardware([entry])) for entry in as_list(choice.study["hardware"])]
        studied = [device for _, devices in entries for device in devices]
        settings = settings.with_basis(choose_pricing(studied, settings.pricing).basis)
        # A front names a user's own device by its id, which only the study's file defines.
        entry_of = {fold(devices[0].id): entry for entry, devices in entries if len(devices) == 1}
        named = [
            entry_of.get(fold(own), own) if isinstance(own, str) else own for own in settings.hardware or []
        ]
        settings = settings.model_copy(update={"hardware": named})
    if is_auto(settings.batch):
        settings = settings.model_copy(update={"batch": [1]})
    site, model, engine = resolve_site(settings, engines), models[0], engines[0]
    # With a cluster and no device count, the design spans the whole cluster.
    asked = settings.devices or [site.cluster.size if site.cluster else 1]
    lists = {key: getattr(settings, key) or () for key in ("batch", "kv_cache", "split")} | {"devices": asked}
    counts = {"model": len(models), "engine": len(engines), "hardware": len(site.hardware)}
    counts |= {
        key: len(set(lists[key])) + is_auto(lists[key]) for key in ("devices", "batch", "kv_cache", "split")
    }
    if several := [key for key, count in counts.items() if count > 1]:
        raise InputError(
            f"an estimate is of one design. Give a single value for {', '.join(several)}.", several[0]
        )
    one = settings.model_copy(update={"devices": asked})
    deployment = deployments_by_engine(one, engines, site, model)[engine.name][0]
    plan = single_choice(model, engine, **choice.selection, imatrix=settings.imatrix)
    formats, levels = plan.formats, plan.levels
    choices = LayerChoices(
        model,
        # The engine's own refusals of pruning are among the reasons, and must not narrow the genes.
        replace(engine, pruning=LEVELS, drop_renumbers_blocks=False),
        units=tuple((index,) for index in range(len(formats))),
        options=tuple((fmt,) for fmt in formats),
        levels=tuple(level for level in LEVELS if level == NONE or level in levels),
    )
    refusals = [
        *deployment_refusals(model, engine, replace(deployment, batch=settings.batch[0]), settings.workload),
        *inventory_refusals(settings, site, deployment),
        *plan_refusals(plan, engine),
    ]
    on_host = offloads(settings, site, model, engine)
    if not on_host and any(
        counts and counts != [0] and not is_auto(counts)
        for counts in (settings.cpu_blocks, settings.cpu_expert_blocks)
    ):
        refusals.append(f"{engine.name} cannot keep blocks in the host's memory.")
    draft = Draft(choices, [deployment], settings.batch[:1], on_host, len(model.blocks))
    inputs = gather(settings, site, models, [draft], refusals=refusals)
    return inputs, np.array([choices.levels.index(level) for level in levels], dtype=np.int16)
