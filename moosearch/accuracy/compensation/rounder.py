"""What compensated rounding makes of a checkpoint's weights, measured without building a file."""

from collections import OrderedDict
from typing import Any

from moosearch.accuracy.compensation.balance import column_scales
from moosearch.accuracy.compensation.feedback import Feedback, Feedbacks, no_feedback
from moosearch.accuracy.compensation.integers import integer_feedback, round_integers
from moosearch.accuracy.compensation.rounding import round_compensated
from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.design.formats import Format
from moosearch.models.tensors import Tensor

#: Enough for the tensors that share an input, in both families of formats, over the experts that a profile
#: takes.
_FEEDBACKS_KEPT = 8


class Rounder:
    """It keeps its latest factorisations, so round the tensors of one block together."""

    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._kept: OrderedDict[tuple[str, int, bool], tuple[Feedback, Any]] = OrderedDict()
        self._block: int | None = None

    def round(self, tensor: Tensor, expert: int, rows: Any, fmt: Format) -> Any:
        """Any ``rows`` of one expert's matrix, as weights that act on the original model's inputs."""
        is_ggml = fmt.quantiser == "ggml"
        if tensor.block != self._block:
            self._kept.clear()
            self._block = tensor.block
        key = (self._statistics.input_name(tensor) or tensor.name, expert, is_ggml)
        if key not in self._kept:
            self._kept[key] = self._prepared(tensor, expert, rows.device, is_ggml=is_ggml)
            if len(self._kept) > _FEEDBACKS_KEPT:
                self._kept.popitem(last=False)
        feedback, scales = self._kept[key]
        if not is_ggml:
            return round_integers(rows, fmt, feedback)
        return round_compensated(rows * scales, fmt, feedback, decoded=True).values / scales

    def _prepared(self, tensor: Tensor, expert: int, device: Any, *, is_ggml: bool) -> tuple[Feedback, Any]:
        """The feedback, and the scales that balance the columns."""
        moments, share_inputs = self._statistics.moments(tensor), not tensor.shape.is_split_by_input
        if moments is None:
            return no_feedback(tensor.shape.columns), 1.0
        if not is_ggml:
            return integer_feedback(moments, expert, device, share_inputs=share_inputs), 1.0
        scales = column_scales(self._statistics, tensor)
        if scales is None:
            return Feedbacks(moments, device, share_inputs=share_inputs).of(expert), 1.0
        feedback = Feedbacks(moments.divided_by(scales), device, share_inputs=share_inputs).of(expert)
        return feedback, scales[expert if len(scales) > 1 else 0].to(device)
