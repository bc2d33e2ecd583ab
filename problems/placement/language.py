"""A language model as a network to place."""

import numpy as np

from moosearch.accuracy.prior import choices_sensitivity
from moosearch.design.choices import plan_refusals, searched_choices, single_choice
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine, engines, load_engine
from moosearch.design.plan_file import layer_spellings
from moosearch.design.pruning import NONE
from moosearch.errors import InputError, blame
from moosearch.inputs.names import lookup
from moosearch.models.load import load_language_model
from moosearch.search.configurable import Choice
from moosearch.simulators.placement.costs import Costs, check_size
from moosearch.simulators.placement.language import language_tables, with_fitted_figures
from moosearch.simulators.placement.machine import HOST, Machine
from moosearch.simulators.serving.fitted import Calibration

from ..dropping import dropping_notes, most_dropped
from ..serving.deployments import deployment_refusals
from .placeable import LanguageInputs, Placeable, Study, chosen_plan
from .settings import PlacementSettings


def placeable_language(settings: PlacementSettings, machine: Machine, choice: Choice | None) -> Placeable:
    """With a ``choice``, every format and level is open, and it is the only plan."""
    settings.refuse_changed(settings.graph_keys, "does not apply to a language model.")
    engine = _language_engine(settings, machine)
    with blame("model"):
        model = load_language_model(settings.model)
    with blame("kv_cache"):
        kv_cache = lookup(settings.kv_cache, engine.kv_spellings, f"{engine.name} KV cache format")
    with blame("calibration"):
        calibration = Calibration.load(settings.calibration)
    workload, machine = settings.workload, with_fitted_figures(machine, model, engine, calibration)
    on_host = Deployment(machine.units[HOST].device, kv_cache=kv_cache)
    refusals = deployment_refusals(model, engine, on_host, workload)

    formats, level, plan = list(engine.formats.values()), np.zeros(len(model.blocks), dtype=np.int16), None
    if choice is None:
        choices = searched_choices(
            model, engine, settings.precisions, settings.pruning, imatrix=settings.imatrix
        )
        plans = [
            choices.plan(options, level).formats for _, options in choices.baselines(imatrix=settings.imatrix)
        ]
    else:
        chosen = single_choice(model, engine, **choice.selection, imatrix=settings.imatrix)
        choices = searched_choices(
            model, engine, sorted({f.name for f in chosen.formats}), [NONE, *chosen.levels], imatrix=True
        )
        plans, level[:] = [chosen.formats], [choices.levels.index(name) for name in chosen.levels]
        plan = chosen_plan(choice, layer_spellings(model))
        refusals += plan_refusals(chosen, engine)
    check_size(len(model.tensors), len(machine), len(formats), len(choices.levels))
    with blame("sensitivity"):
        sensitivity = choices_sensitivity(choices, settings.sensitivity, [kv_cache], imatrix=settings.imatrix)
    # These engines fuse nothing, so a unit of `choices` is a tensor.
    layer, option, form = np.array(
        [(i, o, formats.index(fmt)) for i, own in enumerate(choices.options) for o, fmt in enumerate(own)]
    ).T
    kind, site_count = choices.kinds[1], len(model.tensors) + len(model.blocks) + 1
    stored_bytes, loss = np.zeros((2, site_count, len(formats), len(choices.levels)))
    stored_bytes[layer, form], stored_bytes[-1] = (
        choices.stored_bytes[kind[layer], option],
        engine.fixed_bytes(model),
    )
    loss[layer, form], loss[-1] = sensitivity.kl_table(choices)[layer, option], sensitivity.kv_kl(kv_cache)
    parameters = np.zeros((site_count, len(choices.levels)))
    parameters[: len(kind)], parameters[-1] = choices.parameters[kind, 0], model.unquantized_parameters
    allowed = np.zeros((len(model.tensors), len(machine), len(formats)), dtype=bool)
    allowed[layer, :, form] = True
    if engine.traits.embedding_on_host:
        is_only_looked_up = [not tensor.shape.multiplied for tensor in model.tensors]
        allowed[is_only_looked_up, HOST + 1 :] = False

    tables = language_tables(
        model,
        engine,
        choices.levels,
        machine,
        workload,
        calibration,
        batch=settings.batch,
        kv_cache=kv_cache,
        batches_in_flight=len(machine) if settings.pipeline else 1,
        link_gb_s=settings.link_gb_s,
    )
    costs = Costs(
        **tables,
        stored_bytes=stored_bytes,
        loss=loss,
        allowed=allowed,
        levels=choices.level_counts,
        most_removed=most_dropped(settings.max_dropped_share, len(model.blocks)),
        recorded=np.zeros(allowed.shape[:2], dtype=bool),
    )
    notes = [
        *sensitivity.notes,
        f"A request has {settings.prompt_tokens:,} prompt and {settings.output_tokens:,} output tokens.",
        "Each layer costs what the serving simulator gives for its device. No free placement of tensors on "
        "unlike devices has been measured.",
        *dropping_notes(settings.max_dropped_share, choices.levels),
    ]
    study = Study(
        model.name,
        model.display_name,
        engine.name,
        layers=[tensor.name for tensor in model.tensors],
        operations=[tensor.shape.role for tensor in model.tensors],
        formats=list(engine.formats),
        levels=list(choices.levels),
        loss="kl",
        basis=sensitivity.basis,
        loss_error=sensitivity.error,
        notes=notes,
        kv_cache=kv_cache,
        refusals=refusals,
    )
    spellings = engine.format_spellings | {"": engine.format(engine.uncompressed)}
    number = {fmt: index for index, fmt in enumerate(formats)}
    return Placeable(
        study,
        costs,
        parameters,
        format_spellings={name: number[fmt] for name, fmt in spellings.items()},
        forms=np.array([[number[fmt] for fmt in own] for own in plans], dtype=np.int16),
        level=level,
        plan=plan,
        machine=machine,
        language=LanguageInputs(model, sensitivity, calibration),
    )


def _language_engine(settings: PlacementSettings, machine: Machine) -> Engine:
    with blame("engine"):
        engine = load_engine(settings.engine or "llama.cpp")
        if not engine.places_layers:
            able = " or ".join(name for name, other in engines().items() if other.places_layers)
            raise InputError(f"{engine.name} cannot place layers on unlike devices. Use {able}.")
    for unit in machine.units:
        if refusal := engine.device_refusal(unit.device):
            raise InputError(refusal, "hardware")
    if settings.pipeline and engine.traits.blocks_in_order:
        raise InputError(
            f"{engine.name} works on one batch at a time. Set engine: generic for a pipeline.", "pipeline"
        )
    return engine
