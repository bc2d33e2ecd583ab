"""The model card of a compressed model. It may be published with the model, so it names no local path."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING
from moosearch.deploy.compress.compressed import Compressed
from moosearch.deploy.designs import specification_of
from moosearch.deploy.export.builders import is_gguf
from moosearch.deploy.export.repair import bridged_blocks
from moosearch.deploy.verify.measuring import UNLIKE_KL
from moosearch.inputs.names import printable
from moosearch.runs.specification import Specification
from moosearch.version import __version__
from moosearch.wording.narrowing import kept_phrases


def model_card(result: Compressed, calibration: str) -> str:
    """Markdown with the Hub's front matter. ``calibration`` says which text the rounding learned from."""
    spec = specification_of(result.design)
    paragraphs = [
        _front_matter(spec),
        f"# {_escaped(spec.model.name)}, compressed for {spec.engine.name}",
        _paragraph(result.headline(result.model.name)),
        *(_paragraph([f"Warning: {warning}"]) for warning in result.warnings),
        "Start it with `sh serve.sh`.",
        "## Measured",
        _measurements(result),
        _paragraph([*result.method(), f"The predicted KL was {result.design.number_text('kl')}."]),
        *_pruning(spec),
        "## Plan",
        _paragraph(
            [
                f"moosearch {__version__} chose a format for each tensor from a profile of this model.",
                _rounding_sentence(spec),
                f"It was calibrated on {calibration}.",
                f"The design is {result.design.name} in the folder {result.run.folder.name}.",
            ]
        ),
        _formats(spec),
        _blocks(spec),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _front_matter(spec: Specification) -> str:
    keys: dict[str, object] = {"tags": ["moosearch", "gguf" if is_gguf(spec) else "compressed-tensors"]}
    if not Path(spec.model.source).is_absolute():
        keys |= {"base_model": spec.model.source, "base_model_relation": "quantized"}
    return f"---\n{yaml.safe_dump(keys)}---"


def _pruning(spec: Specification) -> list[str]:
    """The section on what was removed, or nothing."""
    sentences = []
    if spec.model.is_narrowed:
        whole = spec.model.unpruned
        sentences.append(
            f"Each block keeps {' and '.join(kept_phrases(spec.model))}, which leaves "
            f"{spec.model.parameters:,} of {whole.parameters:,} parameters."
        )
    if spec.model.narrowing.experts_kept < 1:
        sentences.append(
            "The experts that added least on the calibration text went, and the rest were reweighted."
        )
    if spec.model.narrowing.mlp_kept < 1:
        sentences.append("Each down projection was refitted by least squares to the channels that stay.")
    if spec.plan.dropped:
        sentences.append(f"These blocks are dropped: {', '.join(map(str, spec.plan.dropped))}.")
    if bridged_blocks(spec):
        sentences.append("The MLP before each was refitted to make up for it, where that helped.")
    if not sentences:
        return []
    caution = "Nothing was retrained. Pruning loses far more on text that is unlike the calibration's."
    return ["## Pruning", _paragraph([*sentences, caution])]


def _rounding_sentence(spec: Specification) -> str:
    if all(fmt.is_lossless for _, fmt in spec.plan.stored()):
        return "No weight was rounded."
    if not is_gguf(spec):
        return f"llm-compressor rounded the weights ({spec.quantizer}), as recipe.yaml says."
    if spec.quantizer == PLAIN_ROUNDING:
        return "llama-quantize rounded the weights."
    return "Each rounding error was compensated in the weights that were rounded after it, as in GPTQ."


def _measurements(result: Compressed) -> str:
    readings = {(row["subject"], row["quantity"]): row for row in result.verification.document["rows"]}
    rows = []
    for subject, name in (("design", "this model"), (result.preset, result.preset)):
        row = [name, f"{round(1e9 * readings[subject, 'size']['measured']):,}"]
        for quantity in ("kl", UNLIKE_KL):
            row.append("{measured:.4g} ± {standard_error:.2g}".format(**readings[subject, quantity]))
        rows.append(row)
    return _table(["file", "bytes of tensors", "KL on like text", "KL on unlike text"], rows)


def _formats(spec: Specification) -> str:
    tensors, weights = Counter[str](), Counter[str]()
    for tensor, fmt in spec.plan.stored():
        tensors[fmt.name] += 1
        weights[fmt.name] += tensor.shape.parameters
    rows = [
        [name, str(tensors[name]), f"{count / weights.total():.1%}"] for name, count in weights.most_common()
    ]
    return _table(["format", "tensors", "share of the weights"], rows)


def _blocks(spec: Specification) -> str:
    """The formats of the tensors outside the blocks, and then a row for each block."""
    ends = []
    by_block: dict[int, dict[str, str]] = defaultdict(dict)
    for tensor, fmt in spec.plan.stored():
        if tensor.block is None:
            ends.append(f"{tensor.name} is in {fmt.name}.")
        else:
            by_block[tensor.block][tensor.shape.role] = fmt.name
    roles = list(dict.fromkeys(role for formats in by_block.values() for role in formats))
    rows = [[str(block), *(formats.get(role, "") for role in roles)] for block, formats in by_block.items()]
    return f"{_paragraph(ends)}\n\n{_table(['block', *roles], rows)}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_escaped, cells))} |" for cells in lines)


def _paragraph(sentences: Iterable[str]) -> str:
    return _escaped(" ".join(sentences))


def _escaped(text: str) -> str:
    r"""Names of files and models stay text, whatever Markdown or HTML is in them.

    >>> print(_escaped("Q4_K_M of <b>[a](b)"))
    Q4_K_M of \<b\>\[a\](b)
    """
    return re.sub(r"([\\`*<>\[\]|&])", r"\\\1", printable(text))
