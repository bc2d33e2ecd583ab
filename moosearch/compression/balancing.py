"""The pass that moves scale between neighbouring tensors, without changing what the block computes."""

from dataclasses import dataclass
from typing import Any

from moosearch.accuracy.compensation.balance import JOINTS, Joint, joint_scales
from moosearch.accuracy.compensation.moments import Moments
from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.compression.passes import Block, Pass


@dataclass(frozen=True)
class Balancing(Pass):
    """See `moosearch.accuracy.compensation.balance`. The scales do not depend on the plan."""

    statistics: Statistics

    def apply(self, block: Block) -> None:
        # A tensor that is copied as it is, or laid out in some other way, could not take its share.
        if not block.is_whole:
            return
        for joint in JOINTS:
            scales = joint_scales(self.statistics, block.index, joint)
            if scales is not None and f"blk.{block.index}.{joint.maker}.weight" in block.arrays:
                _divide_outputs(block, joint, scales)
                _multiply_columns(block, joint, scales)


def _divide_outputs(block: Block, joint: Joint, scales: Any) -> None:
    for suffix in ("weight", "bias"):
        array = block.arrays.get(f"blk.{block.index}.{joint.maker}.{suffix}")
        if array is not None:
            by_channel = array.values.float().reshape(*scales.shape, -1)
            array.values = by_channel.div_(scales[:, :, None]).reshape(array.values.shape)


def _multiply_columns(block: Block, joint: Joint, scales: Any) -> None:
    # Readers that shared their moments go on sharing them.
    scaled: dict[int, Moments] = {}
    for role in joint.readers:
        array = block.arrays.get(f"blk.{block.index}.{role}.weight")
        if array is None:
            continue
        by_expert = array.values.float().reshape(len(scales), -1, scales.shape[1])
        array.values = by_expert.mul_(scales[:, None, :]).reshape(array.values.shape)
        if array.moments:
            array.moments = scaled.setdefault(id(array.moments), array.moments.divided_by(scales))
