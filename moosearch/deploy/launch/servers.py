"""The command of each pool of a design. Scripts and Kubernetes manifests are both written from these."""

from dataclasses import dataclass, replace

from moosearch.deploy.checkpoints import weights_source
from moosearch.deploy.launch.command import Command
from moosearch.deploy.launch.gpu_servers import (
    even_node_count,
    sglang,
    tensorrt_llm,
    vllm,
)
from moosearch.deploy.launch.llama_server import llama_server
from moosearch.deploy.launch.parsers import parser_flags, parser_notes
from moosearch.deploy.launch.pools import Pool, pools_of
from moosearch.deploy.launch.refusals import check_start
from moosearch.deploy.launch.weights import Weights
from moosearch.design.deployment import Deployment
from moosearch.design.disaggregation import engine_refusal, pair_refusal
from moosearch.design.engines import load_engine
from moosearch.design.speculation_rules import speculation_refusal
from moosearch.errors import InputError
from moosearch.runs.specification import Specification

_GPU_SERVERS = {"vllm": vllm, "sglang": sglang, "tensorrt-llm": tensorrt_llm}
#: The engines that can be started.
SERVERS = ("llama.cpp", *_GPU_SERVERS)


@dataclass(frozen=True)
class PoolCommand:
    """A pool, with the command that starts one of its replicas on loopback."""

    pool: Pool
    command: Command

    @property
    def nodes(self) -> int:
        """The machines that one replica spans."""
        deployment = self.pool.deployment
        return even_node_count(deployment) if self.command.other_nodes else deployment.machines

    def port(self, copy: int) -> int:
        """Where a machine's replica of the number ``copy`` takes requests."""
        return self.command.port + copy * self.command.port_step

    def transfer_port(self, copy: int) -> int | None:
        """Where it is asked for a KV cache, if that is ours to choose. Each rank may take one port."""
        transfer = self.command.transfer
        if transfer is None or transfer.port is None:
            return None
        return transfer.port + copy * self.pool.deployment.ranks

    def with_private_ports(self, copy: int) -> Command:
        """The command of that replica, with each port but the one for requests."""
        command = self.command
        for flag, first in command.other_ports.items():
            command = command.with_option(flag, str(first + copy))
        transfer, port = command.transfer, str(self.transfer_port(copy))
        if transfer and transfer.port_flag:
            return command.with_option(transfer.port_flag, port)
        if transfer and transfer.port_variable:
            return command.with_environment({transfer.port_variable: port})
        return command


def servers_of(spec: Specification, deployment: Deployment, weights: Weights) -> list[PoolCommand]:
    """Each pool of ``deployment``, with every setting that its numbers assume.

    Raises:
        InputError: A server would not load the design, or has no room for it.
    """
    if spec.model.is_narrowed and weights.path in (spec.model.source, weights_source(spec, None)):
        raise InputError(
            f"This design narrows the model, so {weights.path} cannot be served in its place. Export it, "
            "and serve the model that is built."
        )
    if spec.engine.kernels:
        # A stored run holds the rules of its day, and the command is for the engine as it is known now.
        spec = replace(spec, engine=load_engine(spec.engine.name))
    refusal = speculation_refusal(spec.model, spec.engine, deployment)
    if refusal is None and deployment.prefill is not None:
        refusal = engine_refusal(spec.engine) or pair_refusal(spec.model, deployment.prefill, deployment)
    if refusal:
        raise InputError(refusal)
    found = []
    for pool in pools_of(deployment):
        notes = check_start(spec, pool) if spec.engine.kernels else []
        command = _engine_command(spec, _with_the_draft(pool, deployment), weights.path)
        command = command.with_words(parser_flags(spec.engine.name, spec.model, weights.checkpoint))
        notes += [*command.notes, *parser_notes(spec.engine.name, spec.model, weights.checkpoint)]
        found.append(PoolCommand(pool, replace(command, notes=notes)))
    return found


def _engine_command(spec: Specification, pool: Pool, source: str) -> Command:
    if spec.engine.name in _GPU_SERVERS:
        return _GPU_SERVERS[spec.engine.name](spec, pool.deployment, source, pool.role)
    return llama_server(spec, pool.deployment, source)


def _with_the_draft(pool: Pool, whole: Deployment) -> Pool:
    """A draft with weights has a KV cache too, which the prefill pool must compute and pass on."""
    if pool.role != "prefill" or whole.speculation is None or whole.speculation.method == "ngram":
        return pool
    return replace(pool, deployment=replace(pool.deployment, speculation=whole.speculation))
