"""The processor time and memory of `moosearch pick` from a cold start, beside NVIDIA's aiconfigurator.

``pip install aiconfigurator`` in an environment of its own, and put its command on PATH. ``--quick`` runs
only our first question.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile

from common import ONE_CORE, print_table

NEED = '--minimize cost --where "accuracy >= 97" --where "ttft_ms <= 2000" --where "tpot_ms <= 30"'
OURS = {
    "Qwen2.5 32B on 1 to 8 H100s": "--model qwen2.5-32b --engine tensorrt-llm --hardware h100-sxm "
    "--set devices=auto --set prompt_tokens=4000 --set output_tokens=1000",
    "DeepSeek-V3, all hardware, three engines": "--model deepseek-v3 --hardware all "
    "--set engine=[llama.cpp,vllm,tensorrt-llm] --set devices=[1,2,4,8,16]",
}
# Its defaults are the same lengths and limits, and this is its model of that size.
THEIRS = "aiconfigurator cli default --model-path Qwen/Qwen3-32B --total-gpus 8 --system h100_sxm"


def spent(command):
    """Processor seconds and peak megabytes of the faster of two runs, so that files are cached."""
    results = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            process = subprocess.Popen(command, cwd=folder, env=ONE_CORE, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{shlex.join(command)} failed.")
        results.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000))
    return min(results)


def main(is_quick):
    pick = [sys.executable, "-m", "moosearch", "pick", *shlex.split(NEED)]
    rows = [
        [name, *spent([*pick, *shlex.split(keys)])]
        for name, keys in list(OURS.items())[: 1 if is_quick else 2]
    ]
    if not is_quick:
        if not shutil.which("aiconfigurator"):
            sys.exit("aiconfigurator is not on PATH, and the result is a ratio to it.")
        rows.append(["aiconfigurator, on the first", *spent(shlex.split(THEIRS))])
    print_table(
        ["question", "processor seconds", "peak MB"], [[n, f"{s:.2f}", f"{mb:.0f}"] for n, s, mb in rows]
    )
    if not is_quick:
        print(f"Ours over aiconfigurator's: {rows[0][1] / rows[-1][1]:.2f}.")


if __name__ == "__main__":
    main("--quick" in sys.argv)
