"""``bench.sh``: the commands that play a design's traffic to its running server."""

import json
import math
import shlex
from itertools import count, islice
from pathlib import Path

from moosearch.deploy.export.exported import Exported, write_files
from moosearch.deploy.launch.command import flags
from moosearch.deploy.launch.scripts import SERVERS
from moosearch.design.traffic import Lengths, Traffic
from moosearch.runs.specification import Specification

_TRACE_FILE = "traffic.jsonl"
#: Five minutes of traffic, but enough requests for a 99th percentile and no more than a client can prepare.
_SECONDS, _FEWEST_REQUESTS, _MOST_REQUESTS = 300, 500, 10_000
#: GuideLLM shares a prefix in whole blocks.
_BLOCK_TOKENS = 64


def export_load_test(spec: Specification, out: Path) -> Exported:
    texts, notes = load_test_files(spec)
    return Exported(write_files(out, texts), notes=notes)


def load_test_files(spec: Specification) -> tuple[dict[str, str], list[str]]:
    """The text of each file of the load test, by its name, and the notes for the user. Nothing is written."""
    if spec.service is None or spec.deployment is None or spec.engine.name not in SERVERS:
        return {}, []
    traffic, port = spec.service.traffic, SERVERS[spec.engine.name](spec, spec.deployment, "model").port
    request_count = int(min(max(_SECONDS * traffic.requests_per_second, _FEWEST_REQUESTS), _MOST_REQUESTS))
    texts = {_TRACE_FILE: _trace(traffic, request_count)}
    kind = (
        f"mooncake,hash_id_block_size={_BLOCK_TOKENS}" if traffic.shared_prefix_tokens else "trace_synthetic"
    )
    scripts = {
        "bench.sh": 'guidellm run --backend "kind=openai_http,target=$URL,request_format=/v1/completions" '
        f"--profile kind=replay --data kind={kind},source.kind=json_file,source.path={_TRACE_FILE} "
        '--tokenizer "kind=huggingface_auto,model=$TOKENIZER"'
    }
    if vllm_flags := _vllm_flags(spec, traffic, request_count):
        scripts["bench-vllm.sh"] = (
            f'vllm bench serve --base-url "$URL" --tokenizer "$TOKENIZER" {shlex.join(vllm_flags)}'
        )
    tokenizer = "" if Path(spec.model.source).is_file() else spec.model.source
    defaults = [f'[ -n "$URL" ] || URL=http://localhost:{port}']
    defaults += [f'[ -n "$TOKENIZER" ] || TOKENIZER={shlex.quote(tokenizer)}'] if tokenizer else []
    defaults += [': "${TOKENIZER:?must be the Hub id or the folder of the tokenizer}"']
    for name, command in scripts.items():
        lines = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *defaults, f'exec {command} "$@"', ""]
        texts[name] = "\n".join(lines)
    note = (
        f"Once it serves, {' or '.join(scripts)} sends it the whole traffic; set URL to the address "
        "in front of all replicas. `moosearch calibrate` reads the result."
    )
    return texts, [note]


def _trace(traffic: Traffic, request_count: int) -> str:
    """In Mooncake's fields, but with times in seconds, as GuideLLM takes them."""
    requests, lines = traffic.first(request_count), []
    fresh_blocks = count(traffic.shared_prefix_tokens // _BLOCK_TOKENS)
    for time_s, prompt, output in zip(
        requests.arrival_s, requests.prompt_tokens, requests.output_tokens, strict=True
    ):
        record: dict[str, object] = {
            "timestamp": round(time_s, 4),
            "input_length": int(prompt),
            "output_length": int(output),
        }
        if traffic.shared_prefix_tokens:
            shared = int(min(traffic.shared_prefix_tokens, prompt - 1)) // _BLOCK_TOKENS
            record["hash_ids"] = [
                *range(shared),
                *islice(fresh_blocks, math.ceil(prompt / _BLOCK_TOKENS) - shared),
            ]
        lines.append(json.dumps(record, separators=(",", ":")) + "\n")
    return "".join(lines)


def _vllm_flags(spec: Specification, traffic: Traffic, request_count: int) -> list[str]:
    """Its random lengths are uniform, with one relative spread for the reply and the prompt's own part."""
    prompts, outputs, prefix = traffic.prompt_tokens, traffic.output_tokens, traffic.shared_prefix_tokens
    if traffic.trace or prompts.p99 or outputs.p99 or prefix >= prompts.least or spec.deployment is None:
        return []
    own = Lengths.uniform(prompts.least - prefix, prompts.most - prefix)
    spreads = [lengths.most / lengths.mean - 1 for lengths in (own, outputs)]
    if abs(spreads[0] - spreads[1]) > 0.02:
        return []
    options: dict[str, object] = {
        "--dataset-name": "random",
        "--random-input-len": round(own.mean),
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
