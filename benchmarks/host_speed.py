"""`calibrate` on this machine's llama-bench output for presets, tested on plans that it has not seen.

Needs the "profile" extra, llama.cpp on PATH, SmolLM2 135M from the Hugging Face Hub, and an idle machine.
"""

from pathlib import Path

from common import print_table
from real_models import full_profile, prepared, sixteen_bit, stem_of, work_parser

import moosearch as ms
from moosearch.deploy import llama_programs

MODEL = "smollm2-135m"
PRESETS = ("Q8_0", "Q5_K_M", "Q4_K_M", "Q4_0")
PROMPT_TOKENS, OUTPUT_TOKENS = 128, 32
KEYS = {"engine": "llama.cpp", "hardware": "host", "devices": 1, "batch": 1}
#: The size limit of each unseen plan.
PLANS, QUICK_PLANS = ("105 MB", "75 MB"), ("0.25 MB",)


def predicted_speeds(model: str, plan: Path, calibration: Path | None) -> dict[str, float]:
    """Tokens a second as llama-bench counts them. It decodes from an empty context."""
    keys = KEYS | {"model": model, "plan": plan, "calibration": calibration}
    prefill = ms.estimate(**keys, prompt_tokens=PROMPT_TOKENS, output_tokens=1)
    decode = ms.estimate(**keys, prompt_tokens=1, output_tokens=OUTPUT_TOKENS)
    return {"prefill": 1000 * PROMPT_TOKENS / prefill.ttft_ms, "decode": 1000 / decode.tpot_ms}


def main() -> None:
    arguments = prepared(work_parser(__doc__))
    work, model, plans = arguments.work, arguments.tiny or MODEL, QUICK_PLANS if arguments.quick else PLANS
    source, profile = sixteen_bit(work, model), full_profile(work, model)[0]
    files = {preset: work / f"{stem_of(model)}-{preset}.gguf" for preset in PRESETS}
    for preset, path in files.items():
        if not path.exists():
            llama_programs.quantize([], source, path, preset)
    for index, label in enumerate(plans):
        files[label] = work / f"unseen-{index}" / "model.gguf"
        if not files[label].exists():
            keys = KEYS | {"model": model, "sensitivity": profile, "constraints": ["accuracy >= 1%"]}
            run = ms.optimize(**keys, budget="20000evals", out=work / "unseen.run", overwrite=True)
            design = run.pick(maximize="accuracy", where=f"size <= {label}", nominal=True)
            ms.export(run, design, to="llama.cpp", out=files[label].parent, build=True, gguf=source)

    reports = {
        label: llama_programs.bench(path, PROMPT_TOKENS, OUTPUT_TOKENS) for label, path in files.items()
    }
    tables = [work / f"bench-{preset}.json" for preset in PRESETS]
    for preset, table in zip(PRESETS, tables, strict=True):
        table.write_text(reports[preset])
    print(ms.calibrate(tables, work / "calibration.json", model=model), end="\n\n")
    rows = []
    for label in plans:
        plan = files[label].with_name("plan.csv")
        before, after = (predicted_speeds(model, plan, path) for path in (None, work / "calibration.json"))
        for phase, speed in llama_programs.bench_speeds(reports[label]).items():
            errors = [f"{predicted[phase] / speed.value - 1:+.0%}" for predicted in (before, after)]
            rows.append([label, phase, f"{speed.value:.1f} ± {speed.standard_error:.1f}", *errors])
    print_table(["unseen plan", "phase", "measured, tokens/s", "error, built in", "error, calibrated"], rows)


if __name__ == "__main__":
    main()
