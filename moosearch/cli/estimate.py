"""``moosearch estimate``."""

from pathlib import Path
from typing import Annotated

import typer

from moosearch.cli.options import (
    AsJson,
    Assignments,
    ConfigFile,
    ContextTokens,
    OutputTokens,
    PromptTokens,
    config_keys,
    print_result,
)


def command(
    config: ConfigFile = None,
    problem: Annotated[str | None, typer.Option(help="serving, htp, tiers or placement.")] = None,
    model: Annotated[str | None, typer.Option(help="A catalogue name, a Hub id or a path.")] = None,
    engine: Annotated[str | None, typer.Option(help="The engine that serves it.")] = None,
    hardware: Annotated[
        list[str] | None, typer.Option(help="A device or a file. Repeat it for a placement.")
    ] = None,
    devices: Annotated[int | None, typer.Option(help="How many devices serve one copy.")] = None,
    batch: Annotated[int | None, typer.Option(help="Concurrent requests.")] = None,
    prompt_tokens: PromptTokens = None,
    output_tokens: OutputTokens = None,
    context_tokens: ContextTokens = None,
    precision: Annotated[str | None, typer.Option(help="A format or a preset, such as Q4_K_M.")] = None,
    plan: Annotated[Path | None, typer.Option(help="A CSV with layer, precision and pruning.")] = None,
    mlp_kept: Annotated[str | None, typer.Option(help="The share of MLP channels that stays.")] = None,
    experts_kept: Annotated[str | None, typer.Option(help="The share of experts that stays.")] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Give the numbers of one design, without a search."""
    from moosearch.runs.estimate import estimate

    keys = config_keys(
        assignments,
        problem=problem,
        model=model,
        engine=engine,
        hardware=hardware,
        devices=devices,
        batch=batch,
        prompt_tokens=prompt_tokens,
        output_tokens=output_tokens,
        context_tokens=context_tokens,
        precision=precision,
        plan=plan,
        mlp_kept=mlp_kept,
        experts_kept=experts_kept,
    )
    print_result(estimate(config, **keys), as_json=as_json)
