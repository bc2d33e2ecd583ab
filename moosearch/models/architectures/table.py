"""The architectures whose weights follow from a config alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from moosearch.inputs.documents import read_package_data


@dataclass(frozen=True)
class Architecture:
    """One entry of ``data/architectures.yaml``, which explains the fields."""

    embedding: str
    head: str
    block: str
    norms: int
    final_norms: int
    attention: Mapping[str, str]
    mlp: Mapping[str, str]
    recurrent: Mapping[str, str] = field(default_factory=dict)
    experts: Mapping[str, str] = field(default_factory=dict)
    others: Mapping[str, str] = field(default_factory=dict)
    biases: Sequence[str] = ()
    bias_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    nested_defaults: Mapping[str, Any] = field(default_factory=dict)
    mlp_width_key: str = "intermediate_size"
    expert_width_key: str = "moe_intermediate_size"
    qk_norm: str | None = None
    up_holds_gate: bool = False
    queries_hold_gate: bool = False
    attention_sinks: bool = False
    router_correction: bool = False
    gates_shared_experts: bool = False
    #: Whether a config may leave the experts out, and whether the dense MLP stays beside them.
    optional_experts: bool = False
    mlp_beside_experts: bool = False
    #: Whether every block runs its recurrent mixer and attention side by side.
    parallel_mixers: bool = False
    #: The MLP's width over the hidden size, for configs that may leave the width out.
    mlp_ratio: int | None = None
    #: The rows of a learned position embedding beyond the context, or None without one.
    extra_positions: int | None = None

    @cached_property
    def modules(self) -> dict[str, str]:
        """The module of each role, within a block."""
        return {**self.attention, **self.recurrent, **self.mlp, **self.experts, **self.others}


@cache
def architectures() -> dict[str, Architecture]:
    entries = read_package_data(__package__, "architectures.yaml")
    return {name: Architecture(**entry) for name, entry in entries.items()}
