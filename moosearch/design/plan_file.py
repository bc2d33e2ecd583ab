"""Plans: tables that give each layer's precision and pruning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeVar

from moosearch.design.pruning import LEVELS, NONE
from moosearch.errors import InputError
from moosearch.inputs.names import fold, lookup, quoted, suggestion
from moosearch.inputs.numerals import parse_share
from moosearch.inputs.tables import Table, parse_table, read_table
from moosearch.inputs.text import PathLike
from moosearch.models.language import LanguageModel

T = TypeVar("T")

_REQUIRED = ("layer", "precision")
# Any other column is ignored, so a slip in one of these would pass unseen.
_SHARES = ("mlp_kept", "experts_kept")
_OPTIONAL = ("pruning", "device", *_SHARES)


@dataclass(frozen=True)
class PlanFile:
    """A plan whose rows are matched to a model's layers."""

    table: Table
    #: The row of each layer that the plan names, by the layer's index.
    rows: dict[int, int]

    def choices(self, column: str, known: Mapping[str, T], kind: str | None = None) -> dict[int, T]:
        """The entry of ``known`` that each layer's cell spells. A blank cell or column chooses nothing."""
        cells = self.table.texts(column, optional=True)
        chosen = {}
        for layer, row in self.rows.items():
            try:
                if cells[row]:
                    chosen[layer] = lookup(cells[row], known, kind or column)
            except InputError as error:
                raise InputError(f"{self.table.place(row, column)}: {error}") from None
        return chosen

    def block_levels(self, block_of_layer: Sequence[int | None]) -> dict[int, str]:
        """The pruning level of each block for which one is given. A block's layers must agree."""
        first: dict[int, tuple[str, int]] = {}
        for layer, level in self.choices(
            "pruning", dict(zip(LEVELS, LEVELS, strict=True)), "pruning level"
        ).items():
            block, row = block_of_layer[layer], self.rows[layer]
            place = self.table.place(row, "pruning")
            if block is None:
                if level != NONE:
                    raise InputError(f"{place}: this layer is in no block, so it cannot be pruned.")
            elif (earlier := first.setdefault(block, (level, row)))[0] != level:
                raise InputError(
                    f"{place}: the layers of block {block} must agree on its pruning, but this says {level} "
                    f"and line {self.table.lines[earlier[1]]} says {earlier[0]}."
                )
        return {block: level for block, (level, _) in first.items()}

    def kept_shares(self) -> dict[str, float]:
        """What the columns ``mlp_kept`` and ``experts_kept`` say, if anything. Their rows must agree."""
        shares: dict[str, float] = {}
        for column in _SHARES:
            for row, cell in enumerate(self.table.texts(column, optional=True)):
                if not cell:
                    continue
                place = self.table.place(row, column)
                try:
                    share = parse_share(cell)
                except InputError as error:
                    raise InputError(f"{place}: {error}") from None
                if shares.setdefault(column, share) != share:
                    raise InputError(
                        f"{place}: engines take one share for the whole model, but this says {share:g} and "
                        f"an earlier line says {shares[column]:g}."
                    )
        return shares


def read_plan(
    layers: Mapping[str, Sequence[int]] | Sequence[str],
    *,
    path: PathLike | None = None,
    text: str | None = None,
) -> PlanFile:
    """Read a plan from ``text``, or else from ``path``.

    ``layers`` are the model's layer names in order, or each accepted name with the layers that it means.

    >>> read_plan(["a", "b"], text="layer,precision\\nB,int8").choices("precision", {"INT8": 8})
    {1: 8}
    """
    if text is None:
        table = read_table(path or "", _REQUIRED)
    else:
        table = parse_table(text, str(path or "the plan"), _REQUIRED)
    for column in _OPTIONAL:
        if not table.has(column) and (typo := get_close_matches(column, map(fold, table.columns), 1, 0.8)):
            raise InputError(
                f"{table.source}: unknown column {quoted(typo[0])}. Did you mean {quoted(column)}?"
            )
    names = layers if isinstance(layers, Mapping) else {name: [index] for index, name in enumerate(layers)}
    folded = {fold(name): indices for name, indices in names.items()}
    rows: dict[int, int] = {}
    for row, name in enumerate(table.texts("layer")):
        meant = names.get(name) or folded.get(fold(name)) or folded.get(fold(name).removesuffix(".weight"))
        if not meant:
            is_tied_head = fold(name) in ("output", "lmhead") and "token_embd" in names
            advice = "This model's head is tied to token_embd." if is_tied_head else suggestion(name, names)
            raise InputError(f"{table.place(row, 'layer')}: unknown layer {quoted(name)}. {advice}")
        for layer in meant:
            if (first := rows.setdefault(layer, row)) != row:
                place = table.place(row, "layer")
                raise InputError(f"{place}: {quoted(name)} already appears on line {table.lines[first]}.")
    return PlanFile(table, rows)


def layer_spellings(model: LanguageModel) -> dict[str, list[int]]:
    """Each tensor's GGUF and Hugging Face name, for `read_plan`. One module may hold two tensors."""
    spellings = {tensor.name: [index] for index, tensor in enumerate(model.tensors)}
    for index, tensor in enumerate(model.tensors):
        if tensor.module != tensor.name:
            spellings.setdefault(tensor.module, []).append(index)
    return spellings
