"""What an engine is started with, and the settings that all engines share."""

import math
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from moosearch.design.deployment import Deployment
from moosearch.hardware.device import GIB
from moosearch.runs.specification import Specification


class Variable(str):
    """The name of a shell variable, where a command needs what only the user knows."""

    def followed_by(self, text: str) -> "Variable":
        """``text`` must hold nothing that a shell expands, and must not go on with the name."""
        return Variable(self + text)


class Template(str):
    """Text of our own, never a user's, in which each ``$NAME`` stands for a shell variable."""


HEAD_ADDRESS, NODE_RANK = Variable("HEAD_ADDRESS"), Variable("NODE_RANK")
VARIABLE_IN_TEXT = re.compile(r"\$([A-Z][A-Z0-9_]*)")


@dataclass(frozen=True)
class Transfer:
    """How a server of one pool is told where the other pool's servers reach it, to pass a KV cache."""

    #: The environment variable for its address.
    address_variable: str
    #: The first of the ports that the copies on one machine take, and the flag or the variable that sets it.
    port: int | None = None
    port_flag: str | None = None
    port_variable: str | None = None
    #: vLLM's name for the way of transfer. A router that is not told it has the prompt computed twice.
    connector: str | None = None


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
    #: The environment variable that does the same, if it has one.
    key_variable: str | None = None
    #: The environment variable that names a file through which one copy's processes find each other, where
    #: they would otherwise open a port on every interface.
    meeting_file_variable: str | None = None
    transfer: Transfer | None = None
    #: On how many ports in a row it takes requests. With several, each is one attention group's.
    request_ports: int = 1
    #: Whether it is set up for requests that name their attention group.
    takes_named_ranks: bool = False
    #: The flags of its other ports, with the first copy's. Each further copy on a machine takes the next.
    other_ports: dict[str, int] = field(default_factory=dict)

    @property
    def exposes_ranks(self) -> bool:
        """Whether a router can choose among its attention groups."""
        return self.request_ports > 1 or self.takes_named_ranks

    def with_words(self, words: list[str]) -> "Command":
        """This command with ``words`` added on every machine."""
        others = self.other_nodes and [*self.other_nodes, *words]
        return replace(self, words=[*self.words, *words], other_nodes=others)

    def with_option(self, flag: str, value: str) -> "Command":
        """This command with ``value`` for ``flag``, in place of any that it has."""
        if flag not in self.words:
            return self.with_words([flag, value])

        def changed(words: list[str]) -> list[str]:
            place = words.index(flag) + 1
            return [*words[:place], value, *words[place + 1 :]]

        others = self.other_nodes and changed(self.other_nodes)
        return replace(self, words=changed(self.words), other_nodes=others)

    def with_environment(self, variables: dict[str, str]) -> "Command":
        return replace(self, environment=self.environment | variables)


def as_template(word: str) -> Template | None:
    """A word that needs variables, as text that names them. None for plain text, whatever it holds."""
    if isinstance(word, Variable):
        return Template(f"${word}")
    return word if isinstance(word, Template) else None


def variables_in(words: Iterable[str]) -> list[str]:
    """The names of the variables that ``words`` need, each once.

    >>> variables_in(["$HOME", HEAD_ADDRESS.followed_by(":80"), Template("--key=$KEY")])
    ['HEAD_ADDRESS', 'KEY']
    """
    names = [name for word in words for name in VARIABLE_IN_TEXT.findall(as_template(word) or "")]
    return list(dict.fromkeys(names))


def shell_line(words: Iterable[str]) -> str:
    """Only a `Variable` and a `Template` are expanded.

    >>> print(shell_line(["serve", "$HOME/a b", NODE_RANK]))
    serve '$HOME/a b' "$NODE_RANK"
    """
    quoted = []
    for word in words:
        template = as_template(word)
        quoted.append(shlex.quote(word) if template is None else f'"{template}"')
    return " ".join(quoted)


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


def memory_share(spec: Specification, deployment: Deployment) -> float:
    """The share of each device that was priced, less the reserve, rounded up so that the design fits."""
    die = deployment.device.die
    share = (spec.engine.usable_bytes(deployment) - spec.workload.reserve_gib * GIB) / die.visible_bytes
    return math.ceil(round(share * 1000, 6)) / 1000
