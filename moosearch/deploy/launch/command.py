"""What an engine is started with, and the settings that all engines share."""

import math
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

from moosearch.design.deployment import Deployment
from moosearch.hardware.device import GIB
from moosearch.runs.specification import Specification


class Variable(str):
    """The name of a shell variable, where a command needs what only the user knows."""

    def followed_by(self, text: str) -> "Variable":
        """``text`` must hold nothing that a shell expands, and must not go on with the name."""
        return Variable(self + text)


HEAD_ADDRESS, NODE_RANK = Variable("HEAD_ADDRESS"), Variable("NODE_RANK")


@dataclass(frozen=True)
class Command:
    """Starts one copy of a design."""

    words: list[str]
    #: The first of the ports that copies on one machine listen on.
    port: int
    #: For a copy that spans machines, the command of each but the first.
    other_nodes: list[str] | None = None
    #: The engine's flag for several independent copies behind one port, if it has one for this design.
    copies_flag: str | None = None
    notes: list[str] = field(default_factory=list)
    #: The text of any files that it reads, by name.
    files: dict[str, str] = field(default_factory=dict)
    #: How far apart the ports of copies on one machine are.
    port_step: int = 1
    #: The environment variables that it is started with. A value may be a `Variable`.
    environment: dict[str, str] = field(default_factory=dict)
    #: The flag that makes it ask each request for a key, if it has one.
    key_flag: str | None = "--api-key"
    #: The environment variable that names a file through which one copy's processes find each other, where
    #: they would otherwise open a port on every interface.
    meeting_file_variable: str | None = None


def shell_line(words: Iterable[str]) -> str:
    """Only a `Variable` is expanded.

    >>> print(shell_line(["serve", "$HOME/a b", NODE_RANK]))
    serve '$HOME/a b' "$NODE_RANK"
    """
    return " ".join(f'"${word}"' if isinstance(word, Variable) else shlex.quote(word) for word in words)


def flags(options: dict[str, object]) -> list[str]:
    """True is a flag without a value, and None and False are left out.

    >>> flags({"--a": 0, "--b": True, "--c": None, "--d": False})
    ['--a', '0', '--b']
    """
    words = []
    for flag, value in options.items():
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [flag, value if isinstance(value, str) else str(value)]
    return words


def node_count(deployment: Deployment) -> int:
    """The machines that one copy spans."""
    return math.ceil(deployment.ranks / deployment.fabric.machine_size)


def memory_share(spec: Specification, deployment: Deployment) -> float:
    """The share of each device that was priced, less the reserve, rounded up so that the design fits."""
    die = deployment.device.die
    share = (spec.engine.usable_bytes(deployment) - spec.workload.reserve_gib * GIB) / die.visible_bytes
    return math.ceil(round(share * 1000, 6)) / 1000
