"""The second moments of a matrix's inputs: H, the mean of x xᵀ over the tokens.

An error e in one row of the matrix changes that row's output by e H eᵀ in the mean square, so H is all that
rounding needs to know of the text. H is symmetric, so only the panels of its lower triangle are computed and
kept, which nearly halves the work and the memory.
"""

from dataclasses import dataclass, replace
from typing import Any

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.inputs.extras import require

#: Inputs wait until there are this many, since few large products are faster than many small ones.
_TOKENS_A_PRODUCT = 2048
_MOST_PANELS, _NARROWEST_PANEL = 16, 256
#: A few tokens, such as a window's first, have inputs hundreds of times the usual size. They count as if they
#: were this many times the median, or H would describe nothing but them.
LARGEST_NORM = 20.0


def panel_spans(width: int) -> list[tuple[int, int]]:
    """The first row of each panel, and the row after its last. Its columns end there too.

    >>> panel_spans(576)
    [(0, 256), (256, 512), (512, 576)]
    """
    height = max(_NARROWEST_PANEL, -(-width // _MOST_PANELS))
    return [(start, min(start + height, width)) for start in range(0, width, height)]


@dataclass(frozen=True)
class Moments:
    """H for each expert of one tensor. A dense matrix is one expert."""

    #: [expert]: how many tokens it saw.
    tokens: Any
    #: [expert, column]: the mean square of each input, as in ``llama-imatrix``, with no token scaled down.
    mean_squares: Any
    #: [expert, column]: the diagonal of H.
    diagonal: Any
    #: [expert, row, column] for each of `panel_spans`: H scaled to a unit diagonal, which half precision
    #: holds.
    correlations: list[Any]
    #: [expert, column]: the mean of each input, over the tokens as H counts them.
    means: Any

    def matrix(self, expert: int, device: Any) -> Any:
        """One expert's H, in single precision."""
        roots = self.diagonal[expert].to(device).sqrt()
        return self._correlation(expert, device).mul_(roots).mul_(roots[:, None])

    def pooled(self, device: Any) -> Any:
        """H over the tokens of all experts together."""
        shares = (self.tokens / self.tokens.sum()).tolist()
        return sum(self.matrix(expert, device).mul_(share) for expert, share in enumerate(shares))

    def divided_by(self, scales: Any) -> "Moments":
        """The moments once each input is divided by its scale. ``scales`` is [expert or 1, column]."""
        squares = scales.square()
        return replace(
            self,
            mean_squares=self.mean_squares / squares,
            diagonal=self.diagonal / squares,
            means=self.means / scales,
        )

    def of_experts(self, experts: Any) -> "Moments":
        """The moments of these experts, in this order."""
        return Moments(
            self.tokens[experts],
            self.mean_squares[experts],
            self.diagonal[experts],
            [panel[experts] for panel in self.correlations],
            self.means[experts],
        )

    def of_columns(self, columns: Any) -> "Moments":
        """The moments of these inputs, in this order. ``columns`` is [place], or else [expert, place]."""
        torch = require("torch", "profile")
        columns = torch.as_tensor(columns).expand(len(self.tokens), -1)
        spans = panel_spans(columns.shape[1])
        by_expert = []
        for expert, kept in enumerate(columns):
            whole = self._correlation(expert, "cpu")
            by_expert.append(
                [whole[kept[start:end]].index_select(1, kept[:end]).half() for start, end in spans]
            )
        panels = [torch.stack(of_experts) for of_experts in zip(*by_expert, strict=True)]
        mean_squares, diagonal, means = (
            values.gather(1, columns) for values in (self.mean_squares, self.diagonal, self.means)
        )
        return Moments(self.tokens, mean_squares, diagonal, panels, means)

    def _correlation(self, expert: int, device: Any) -> Any:
        width = self.diagonal.shape[1]
        whole = require("torch", "profile").empty(width, width, device=device)
        for (start, end), panel in zip(panel_spans(width), self.correlations, strict=True):
            whole[start:end, :end] = panel[expert]
            whole[:start, start:end] = panel[expert, :, :start].T
        return whole.fill_diagonal_(1.0)


class MomentSums:
    """Adds up the inputs of one tensor as they pass."""

    def __init__(self, experts: int, width: int, device: Any) -> None:
        self._torch = torch = require("torch", "profile")
        self._precision = product_precision(torch.device(device).type)
        self._spans = panel_spans(width)
        self._panels = [torch.zeros(experts, end - start, end, device=device) for start, end in self._spans]
        self._squares = torch.zeros(experts, width, device=device)
        self._diagonal = torch.zeros(experts, width, device=device)
        self._sums = torch.zeros(experts, width, device=device)
        self._tokens = torch.zeros(experts)
        self._waiting: list[list[Any]] = [[] for _ in range(experts)]

    def add(self, expert: int, inputs: Any) -> None:
        """``inputs`` has a row for each token."""
        if not len(inputs):
            return
        squares = inputs.square()
        norms = squares.sum(1)
        shares = (LARGEST_NORM**2 * norms.median() / norms).nan_to_num(1.0).clamp(max=1.0)
        self._squares[expert] += squares.sum(0)
        self._diagonal[expert] += shares @ squares
        self._sums[expert] += shares @ inputs
        self._tokens[expert] += len(inputs)
        self._waiting[expert].append((inputs * shares.sqrt()[:, None]).to(self._precision))
        if sum(map(len, self._waiting[expert])) >= _TOKENS_A_PRODUCT:
            self._multiply(expert)

    def finished(self) -> Moments:
        """The means, on the host. This uses up the sums."""
        for expert in range(len(self._waiting)):
            self._multiply(expert)
        scales = self._diagonal.rsqrt().nan_to_num(posinf=0.0)
        correlations = []
        for start, end in self._spans:
            panel = self._panels.pop(0).mul_(scales[:, start:end, None]).mul_(scales[:, None, :end])
            correlations.append(panel.half().cpu())
        counts = self._tokens.clamp(min=1)[:, None]
        mean_squares, diagonal, means = (
            sums.cpu() / counts for sums in (self._squares, self._diagonal, self._sums)
        )
        return Moments(self._tokens, mean_squares, diagonal, correlations, means)

    def _multiply(self, expert: int) -> None:
        if not self._waiting[expert]:
            return
        by_column = self._torch.cat(self._waiting[expert]).T.contiguous()
        self._waiting[expert] = []
        for (start, end), panel in zip(self._spans, self._panels, strict=True):
            panel[expert] += by_column[start:end] @ by_column[:end].T
