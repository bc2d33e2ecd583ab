"""``bench.sh``: the commands that play a design's traffic to its running server."""

import shlex
from pathlib import Path

from moosearch.deploy.export.replay_file import block_tokens_for, replay_text
from moosearch.deploy.launch.command import flags
from moosearch.deploy.launch.scripts import launch
from moosearch.deploy.launch.servers import SERVERS
from moosearch.deploy.prompt_origins import Origins
from moosearch.design.traffic import Lengths, Requests, Traffic, duration_text
from moosearch.runs.specification import Specification

_TRACE_FILE = "traffic.jsonl"
#: A described traffic is sampled for five minutes, but with enough requests for a 99th percentile and no
#: more than a client can prepare.
_SECONDS, _FEWEST_REQUESTS, _MOST_REQUESTS = 300, 500, 10_000


def load_test_files(spec: Specification) -> tuple[dict[str, str], list[str]]:
    """The text of each file of the load test, by its name, and the notes for the user. Nothing is written.

    GuideLLM 0.8 replays the very requests. ``vllm bench serve`` is offered too where it can state them.
    """
    if spec.service is None or spec.deployment is None or spec.engine.name not in SERVERS:
        return {}, []
    traffic = spec.service.traffic
    requests = traffic.first(_request_count(traffic))
    origins = Origins.of(traffic, len(requests))
    commands = {"bench.sh": _guidellm_command(block_tokens_for(origins))}
    if vllm_flags := _vllm_flags(spec, traffic, len(requests)):
        commands["bench-vllm.sh"] = (
            f'vllm bench serve --base-url "$URL" --tokenizer "$TOKENIZER" {shlex.join(vllm_flags)}'
        )
    port = launch(spec, spec.deployment, "model").port
    texts = {_TRACE_FILE: replay_text(requests, origins)}
    for name, command in commands.items():
        texts[name] = _script(command, port, spec.model.source)
    return texts, [_note(list(commands), traffic, requests)]


def _request_count(traffic: Traffic) -> int:
    if traffic.trace:
        return len(traffic.trace.requests)
    return int(min(max(_SECONDS * traffic.requests_per_second, _FEWEST_REQUESTS), _MOST_REQUESTS))


def _guidellm_command(block_tokens: int | None) -> str:
    kind = f"mooncake,hash_id_block_size={block_tokens}" if block_tokens else "trace_synthetic"
    backend = (
        "kind=openai_http,target=$URL,request_format=/v1/completions${SERVED_MODEL:+,model=$SERVED_MODEL}"
        "${API_KEY:+,api_key=$API_KEY}"
    )
    return (
        f'guidellm run --backend "{backend}" --profile kind=replay '
        f"--data kind={kind},source.kind=json_file,source.path={_TRACE_FILE} "
        '--tokenizer "kind=huggingface_auto,model=$TOKENIZER"'
    )


def _script(command: str, port: int, model_source: str) -> str:
    """A script that runs ``command`` in its own folder, with the script's arguments added."""
    lines = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', f'[ -n "$URL" ] || URL=http://127.0.0.1:{port}']
    if model_source and not Path(model_source).is_file():
        lines.append(f'[ -n "$TOKENIZER" ] || TOKENIZER={shlex.quote(model_source)}')
    lines.append(': "${TOKENIZER:?must be the Hub id or the folder of the tokenizer}"')
    lines.append('[ -z "$API_KEY" ] || export OPENAI_API_KEY="$API_KEY"')
    lines.append(f'exec {command} "$@"')
    return "\n".join(lines) + "\n"


def _note(scripts: list[str], traffic: Traffic, requests: Requests) -> str:
    if traffic.trace:
        sent = f"all {len(requests):,} requests of {traffic.trace.name}"
    else:
        sent = f"a sample of {len(requests):,} requests at the traffic's full rate"
    return (
        f"Once the design is served, {' or '.join(scripts)} sends it {sent}, over "
        f"{duration_text(float(requests.arrival_s[-1]))}. Set URL to the address in front of all replicas, "
        "and API_KEY to any key. "
        "To stop sooner, run `./bench.sh --constraint kind=max_requests,count=200`. "
        "`moosearch calibrate` reads the result."
    )


def _vllm_flags(spec: Specification, traffic: Traffic, request_count: int) -> list[str]:
    """Its random lengths are uniform, with one relative spread for the reply and the prompt's own part."""
    prompts, outputs, prefix = traffic.prompt_tokens, traffic.output_tokens, traffic.shared_prefix_tokens
    if traffic.repeats_history:
        return []
    if traffic.trace or prompts.p99 or outputs.p99 or prefix >= prompts.least or spec.deployment is None:
        return []
    unshared = Lengths.uniform(prompts.least - prefix, prompts.most - prefix)
    spreads = [lengths.most / lengths.mean - 1 for lengths in (unshared, outputs)]
    if abs(spreads[0] - spreads[1]) > 0.02:
        return []
    options: dict[str, object] = {
        "--dataset-name": "random",
        "--random-input-len": round(unshared.mean),
        "--random-output-len": round(outputs.mean),
        "--random-range-ratio": round(spreads[0], 3),
        "--random-prefix-len": prefix,
        "--request-rate": f"{traffic.requests_per_second:.6g}",
        # Its burstiness is the shape of the gaps' gamma distribution.
        "--burstiness": f"{max(traffic.burstiness, 1e-3) ** -2:.6g}",
        "--num-prompts": request_count,
        "--ignore-eos": True,
        "--percentile-metrics": "ttft,tpot,e2el",
        "--metric-percentiles": "50,90,99",
        "--save-result": True,
    }
    known = {"hardware": spec.deployment.device.id, "devices": spec.deployment.devices}
    known |= {"replicas": spec.deployment.replicas, "shared_prefix_tokens": prefix}
    return [*flags(options), "--metadata", *(f"{key}={value}" for key, value in known.items())]
