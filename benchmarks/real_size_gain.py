"""The whole loop on SmolLM2 1.7B: designs from a profile and from the prior alone, against Q4_K_M and IQ4_XS
at their sizes, with an importance matrix on both sides. llama-perplexity measures each on prose and on code
that neither the profile nor the matrix saw.

Needs the "profile" extra, llama.cpp on PATH, the model from the Hub, and 90 processor minutes.
Each stage is kept in the work folder, so a second call goes on from there.
"""

import subprocess
from functools import partial
from pathlib import Path
from typing import Any

from common import print_table
from real_models import KINDS, cost_of, remembered, sixteen_bit, sized_command_line

import moosearch as ms
from moosearch.deploy import llama_programs
from moosearch.models.readers.gguf_file import read_gguf

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
#: Each preset, and what the designs at its size are searched from.
PRESETS = {"Q4_K_M": ("profile", "prior"), "IQ4_XS": ("profile",)}
WINDOW_TOKENS, PROFILE_TOKENS = 512, 1024


class Bench:
    def __init__(self, work: Path, model: str, test_tokens: int) -> None:
        self.work, self.model, self.test_tokens = work, model, test_tokens
        self.source = sixteen_bit(work, model)
        self.stem = self.source.stem.removesuffix("-F16")

    def path(self, name: str) -> Path:
        return self.work / f"{self.stem}.{name}"

    def imatrix(self) -> Path:
        if not (path := self.path("imatrix.gguf")).exists():
            # About one window of each kind.
            openings = [
                (self.work / f"profile{kind}.txt").read_text("utf-8")[:2400] for kind in KINDS.values()
            ]
            (text := self.work / "imatrix.txt").write_text("\n\n".join(openings), "utf-8")
            files = ["--model", self.source, "--file", text, "--output-file", path]
            sizes = ["--ctx-size", WINDOW_TOKENS, "--chunks", 2, "--threads", 1, "--no-ppl"]
            subprocess.run(["llama-imatrix", *map(str, files + sizes)], check=True, capture_output=True)
        return path

    def profile(self) -> Path:
        texts = [self.work / f"profile{kind}.txt" for kind in KINDS.values()]
        options = {
            "engine": "llama.cpp",
            "imatrix": self.imatrix(),
            "pruning": False,
            "tokens": PROFILE_TOKENS,
        }
        job = partial(ms.profile, self.model, text=texts, out=self.path("profile.json"), **options)
        remembered(self.path("profile-cost.json"), partial(cost_of, job))
        return self.path("profile.json")

    def kl(self, built: Path, kind: str) -> list[float]:
        logits = self.path(f"{kind}-{self.test_tokens}.logits")
        if not logits.exists():
            # llama-perplexity scores the second half of each window.
            text, windows = self.work / f"test{KINDS[kind]}.txt", 2 * self.test_tokens // WINDOW_TOKENS
            llama_programs.save_logits(self.source, text, WINDOW_TOKENS, windows, self.path("partial"))
            self.path("partial").replace(logits)
        kl = llama_programs.compare_logits(built, logits, WINDOW_TOKENS)["kl"]
        return [kl.value, kl.standard_error or 0.0]

    def measured(self, label: str, built: Path) -> dict[str, Any]:
        return {"bytes": read_gguf(built).tensor_bytes} | {
            kind: remembered(
                self.path(f"{label}.{kind}-{self.test_tokens}.json"), partial(self.kl, built, kind)
            )
            for kind in KINDS
        }

    def preset(self, name: str) -> dict[str, Any]:
        if not (built := self.path(f"{name}.gguf")).exists():
            llama_programs.quantize(["--imatrix", str(self.imatrix())], self.source, built, name)
        return self.measured(name, built)

    def build(self, basis: str, most_bytes: int, out: Path) -> float:
        """Build the best design within a size, and give its predicted KL."""
        run = ms.optimize(
            model=self.model,
            engine="llama.cpp",
            hardware="rtx-4090",
            devices=1,
            batch=1,
            objectives=["accuracy", "size"],
            constraints="accuracy >= 0",
            budget="2000evals",
            jobs=1,
            out=self.path(f"{basis}.run"),
            overwrite=True,
            **({"sensitivity": self.profile()} if basis == "profile" else {"imatrix": True}),
        )
        design = run.pick(maximize="accuracy", where=f"size <= {most_bytes}B", nominal=True)
        ms.export(run, design, to="llama.cpp", out=out, build=True, gguf=self.source, imatrix=self.imatrix())
        return float(design.kl)

    def design(self, basis: str, preset: str, most_bytes: int) -> dict[str, Any]:
        label = f"{basis}-as-{preset}"
        out = self.path(f"{label}.export")
        predicted = remembered(self.path(f"{label}.json"), partial(self.build, basis, most_bytes, out))
        return self.measured(label, out / "model.gguf") | {"predicted": predicted}


def main() -> None:
    arguments = sized_command_line(__doc__, test_tokens=2048)
    bench = Bench(arguments.work, arguments.tiny or MODEL, arguments.test_tokens)
    rows = []
    for preset in list(PRESETS)[:1] if arguments.quick else PRESETS:
        theirs = bench.preset(preset)
        rows.append(
            [preset, f"{theirs['bytes']:,}", "", *("{:.4f} ± {:.4f}".format(*theirs[k]) for k in KINDS)]
        )
        for basis in PRESETS[preset]:
            ours = bench.design(basis, preset, theirs["bytes"])
            cells = [
                "{:.4f} ± {:.4f}".format(*ours[k]) + f" ({ours[k][0] / theirs[k][0] - 1:+.0%})" for k in KINDS
            ]
            rows.append([f"from the {basis}", f"{ours['bytes']:,}", f"{ours['predicted']:.4f}", *cells])
    print_table(["design", "bytes", "predicted KL", *(f"KL on {kind}" for kind in KINDS)], rows)
    cost = remembered(bench.path("profile-cost.json"), dict)
    print(f"\nThe profile took {cost['seconds']:.0f} processor seconds and {cost['gb']:.1f} GB.")


if __name__ == "__main__":
    main()
