"""``serve.sh``: a design's command on each machine that it needs, for each of its replicas."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from moosearch.deploy.launch.command import Command, Variable, node_count, shell_line
from moosearch.deploy.launch.gpu_servers import sglang, tensorrt_llm, vllm
from moosearch.deploy.launch.listening import opening_comment
from moosearch.deploy.launch.llama_server import llama_server
from moosearch.deploy.launch.refusals import check_start
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.hardware.cluster.cluster import Cluster
from moosearch.runs.specification import Specification

SERVERS: dict[str, Callable[[Specification, Deployment, str], Command]] = {
    "llama.cpp": llama_server,
    "vllm": vllm,
    "sglang": sglang,
    "tensorrt-llm": tensorrt_llm,
}
_VISIBLE_DEVICES = {
    "nvidia": "CUDA_VISIBLE_DEVICES",
    "amd": "HIP_VISIBLE_DEVICES",
    "intel": "ZE_AFFINITY_MASK",
}


@dataclass(frozen=True)
class Launch:
    """All that starts a design."""

    #: The text of each file, by name.
    files: dict[str, str]
    #: What the first machine runs, and then what the others run if that differs.
    commands: list[str]
    notes: list[str]


def _script(lines: list[str]) -> str:
    """A shell script that works in its own folder, and stops at the first failure."""
    return "\n".join(["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *lines, ""])


def launch(spec: Specification, deployment: Deployment, source: str, checkpoint: str | None = None) -> Launch:
    """How to serve the weights at ``source`` as they were priced.

    Raises:
        InputError: A GPU server would not load the design, or has no room for it.
    """
    notes: list[str] = []
    if spec.engine.kernels:
        # A stored run holds the rules of its day, and the command is for the engine as it is known now.
        spec = replace(spec, engine=load_engine(spec.engine.name))
        notes += check_start(spec, deployment)
    command = SERVERS[spec.engine.name](spec, deployment, source)
    replicas, nodes = deployment.replicas, node_count(deployment)
    most = max(_ranks_per_machine(deployment) // deployment.ranks, 1)
    machines = math.ceil(replicas / most)
    copies = math.ceil(replicas / machines)
    last = replicas - copies * (machines - 1)
    commands = _copies(command, deployment, copies)
    files = {"serve.sh": _serving_script(command, commands)}
    notes += command.notes
    if command.other_nodes:
        commands.append(shell_line(command.other_nodes))
        notes.append(
            f"One copy spans {nodes} machines. Run serve.sh on each, with HEAD_ADDRESS set to the address of "
            f"the first, NODE_RANK to its own number from 0 to {nodes - 1}, and NODE_ADDRESS and "
            "NODE_INTERFACE to its own address and interface on a private network. PyTorch opens its meeting "
            "port on every interface of the first machine, so keep that behind a firewall."
        )
    if replicas > 1:
        where = f"{machines} groups of machines" if nodes > 1 else f"{machines} machines"
        note = f"The design has {replicas} replicas, and serve.sh starts {copies}"
        note += f": run it on each of {where}" if machines > 1 else ""
        if last != copies:
            files["serve-last.sh"] = _serving_script(command, _copies(command, deployment, last))
            note += f", but serve-last.sh, which starts {last}, on the last"
        has_one_port = machines == 1 and command.copies_flag
        notes.append(note + (", behind one port." if has_one_port else ". Put a load balancer before them."))
    return Launch(files | command.files, commands, notes)


def _ranks_per_machine(deployment: Deployment) -> int:
    device = deployment.device
    # An offload was priced with a host's whole memory and bandwidth.
    if device.shared_memory or deployment.offload or device.vendor not in _VISIBLE_DEVICES:
        return deployment.ranks
    return (deployment.cluster or Cluster()).devices_per_node * device.dies


def _copies(command: Command, deployment: Deployment, copies: int) -> list[str]:
    """The command of each process on one machine."""
    if copies == 1:
        return [shell_line(command.words)]
    if command.copies_flag:
        return [shell_line([*command.words, command.copies_flag, str(copies)])]
    variable, ranks = _VISIBLE_DEVICES[deployment.device.vendor], deployment.ranks
    return [
        f"{variable}={','.join(str(copy * ranks + rank) for rank in range(ranks))} "
        + shell_line([*command.words, "--port", str(command.port + copy * command.port_step)])
        for copy in range(copies)
    ]


def _required_variables(command: Command) -> list[str]:
    """The names of the shell variables that the user must set."""
    words = [*command.words, *(command.other_nodes or ()), *command.environment.values()]
    names = [word.split(":")[0] for word in words if isinstance(word, Variable)]
    return list(dict.fromkeys(names))


def _serving_script(command: Command, processes: list[str]) -> str:
    """The script's own arguments go to the engine."""
    lines = opening_comment(command.key_flag)
    lines += [f': "${{{name}:?must be set}}"' for name in _required_variables(command)]
    lines += [f"export {name}={shell_line([value])}" for name, value in command.environment.items()]
    new_meeting_file = []
    if command.meeting_file_variable:
        new_meeting_file = [f'export {command.meeting_file_variable}="file://$(mktemp)"']
    if command.other_nodes:
        lines.append(f'[ "$NODE_RANK" = 0 ] || exec {shell_line(command.other_nodes)} "$@"')
    if len(processes) == 1:
        return _script([*lines, *new_meeting_file, f'exec {processes[0]} "$@"'])
    started = []
    for process in processes:
        started += [*new_meeting_file, f'{process} "$@" &', 'copies="$copies $!"']
    waiting = 'for copy in $copies; do wait "$copy"; done'
    stopping = ["copies=", "trap 'kill $copies 2>/dev/null || :' EXIT", "trap 'exit 130' INT TERM"]
    return _script([*lines, *stopping, *started, waiting])
