"""``serve.sh``: a design's command on each machine that it needs, for each of its replicas.

A design with two pools has ``serve-prefill.sh`` and ``serve-decode.sh`` instead. It also has ``router.sh``,
as does one whose replicas must be chosen by a request's prefix.
"""

from dataclasses import dataclass, field, replace

from moosearch.deploy.checkpoints import weights_source
from moosearch.deploy.launch.command import Command, shell_line
from moosearch.deploy.launch.listening import (
    API_KEY,
    NODE_ADDRESS,
    opening_comment,
    reachable,
    transferring_on_loopback,
)
from moosearch.deploy.launch.pools import VISIBLE_DEVICES, Pool, fit_one_machine
from moosearch.deploy.launch.router import ROUTER_PORT, Routing, has_tensorrt_pools
from moosearch.deploy.launch.router_script import ROUTER_SCRIPT, hosts_variable, router_script
from moosearch.deploy.launch.servers import PoolCommand, servers_of
from moosearch.deploy.launch.shell import serving_script
from moosearch.deploy.launch.weights import Weights
from moosearch.design.deployment import Deployment
from moosearch.runs.specification import Specification


@dataclass(frozen=True)
class Launch:
    """All that starts a design."""

    #: The text of each file, by name.
    files: dict[str, str]
    #: What the first machine runs, and then what the others run if that differs.
    commands: list[str]
    notes: list[str]
    #: Where it takes requests.
    port: int
    #: What is started, to be said before all notes.
    summary: list[str] = field(default_factory=list)


def launch(spec: Specification, deployment: Deployment, source: str, checkpoint: str | None = None) -> Launch:
    """How to serve the weights at ``source`` as they were priced.

    ``checkpoint`` is what they are built from, if that is not the run's.

    Raises:
        InputError: A GPU server would not load the design, or has no room for it.
    """
    pools = servers_of(spec, deployment, Weights(source, checkpoint or weights_source(spec, None)))
    if Routing.of(spec, pools).is_needed:
        return _behind_a_router(spec, deployment, pools)
    (servers,) = pools
    command, machines = servers.command, servers.pool.copies_by_machine
    commands = _process_lines(servers, machines[0])
    if command.other_nodes:
        commands.append(shell_line(command.other_nodes))
    notes = [*command.notes, *_spanning_notes(servers)]
    if deployment.replicas > 1:
        has_one_port = len(machines) == 1 and command.copies_flag
        ending = ", behind one port." if has_one_port else ". Put a load balancer before them."
        notes.append(_replicas_sentence(servers.pool) + ending)
    files = _pool_files(servers, opening_comment("serve.sh", command.key_flag))
    return Launch(files, commands, notes, command.port)


def _behind_a_router(spec: Specification, deployment: Deployment, pools: list[PoolCommand]) -> Launch:
    is_local = fit_one_machine([servers.pool for servers in pools])
    files: dict[str, str] = {}
    notes: list[str] = []
    first_rank = 0
    for servers in pools:
        routed, comment = _as_routed(servers, is_local=is_local)
        shares_machine = is_local and len(pools) > 1
        files |= _pool_files(routed, comment, first_rank if shares_machine else None)
        first_rank += servers.pool.deployment.ranks * servers.pool.deployment.replicas
        notes += [*servers.command.notes, *_spanning_notes(servers)]
    files[ROUTER_SCRIPT] = router_script(spec, deployment, pools, is_local=is_local)
    summary = [f"{_replicas_sentence(servers.pool)}." for servers in pools]
    summary.append(_router_note(spec, deployment, pools))
    if not is_local:
        notes.append(_network_note(pools))
    commands = [f"sh {_script_name(servers.pool)}" for servers in pools]
    if is_local:
        commands = [f"{command} &" for command in commands]
    elif deployment.prefill is None:
        commands = [f"sh serve.sh {_opening_arguments(pools[0].command)}"]
    return Launch(files, [*commands, f"sh {ROUTER_SCRIPT}"], list(dict.fromkeys(notes)), ROUTER_PORT, summary)


def _opening_arguments(command: Command) -> str:
    """What opens ``serve.sh`` to a router elsewhere. An empty address would mean every interface."""
    arguments = f'--host "${{{NODE_ADDRESS}:?}}"'
    return f'{arguments} {command.key_flag} "${{{API_KEY}:?}}"' if command.key_flag else arguments


def _as_routed(servers: PoolCommand, *, is_local: bool) -> tuple[PoolCommand, list[str]]:
    """The servers as a router needs them, each on a port of its own, and the comment of their script."""
    command = replace(servers.command, copies_flag=None)
    if servers.pool.role == "server":
        return replace(servers, command=command), opening_comment("serve.sh", command.key_flag)
    command = command.with_option("--port", str(command.port))
    if is_local:
        comment = f"# These servers take requests from {ROUTER_SCRIPT}, on this machine only."
        return replace(servers, command=transferring_on_loopback(command)), [comment]
    comment = f"# These servers listen on {NODE_ADDRESS}, which must be on a private network."
    return replace(servers, command=reachable(command, NODE_ADDRESS)), [comment]


def _script_name(pool: Pool, suffix: str = "") -> str:
    return f"serve{suffix}.sh" if pool.role == "server" else f"serve-{pool.role}{suffix}.sh"


def _pool_files(servers: PoolCommand, comment: list[str], first_rank: int | None = None) -> dict[str, str]:
    """The script of a pool's machines, that of its last machine if it differs, and what they read."""
    machines = servers.pool.copies_by_machine
    copies_by_script = {_script_name(servers.pool): machines[0]}
    if machines[-1] != machines[0]:
        copies_by_script[_script_name(servers.pool, "-last")] = machines[-1]
    files = {}
    for name, copies in copies_by_script.items():
        if copies == 1:
            alone = _copy_command(servers, 0, first_rank)
            files[name] = serving_script(comment, alone, [shell_line(alone.words)])
        else:
            files[name] = serving_script(
                comment, servers.command, _process_lines(servers, copies, first_rank)
            )
    return files | servers.command.files


def _process_lines(servers: PoolCommand, copies: int, first_rank: int | None = None) -> list[str]:
    """The command of each process on one machine. The devices before ``first_rank`` are another pool's."""
    command = servers.command
    if copies == 1:
        return [shell_line(command.words)]
    if command.copies_flag:
        return [shell_line([*command.words, command.copies_flag, str(copies)])]
    lines = []
    for copy in range(copies):
        placed = _copy_command(servers, copy, first_rank or 0)
        placed = placed.with_option("--port", str(servers.port(copy)))
        settings = [
            f"{name}={value}" for name, value in placed.environment.items() if name not in command.environment
        ]
        lines.append(" ".join([*settings, shell_line(placed.words)]))
    return lines


def _copy_command(servers: PoolCommand, copy: int, first_rank: int | None) -> Command:
    """One replica with what keeps it apart from others on its machine. With no ``first_rank`` it is alone."""
    command, deployment = servers.with_private_ports(copy), servers.pool.deployment
    if first_rank is None:
        return command
    start = first_rank + copy * deployment.ranks
    devices = ",".join(str(rank) for rank in range(start, start + deployment.ranks))
    return command.with_environment({VISIBLE_DEVICES[deployment.device.vendor]: devices})


def _spanning_notes(servers: PoolCommand) -> list[str]:
    if not servers.command.other_nodes:
        return []
    nodes = servers.nodes
    return [
        f"One copy spans {nodes} machines. Run {_script_name(servers.pool)} on each, with HEAD_ADDRESS set "
        f"to the address of the first, NODE_RANK to its number from 0 to {nodes - 1}, and NODE_ADDRESS and "
        "NODE_INTERFACE to its own address and interface on a private network. PyTorch opens its meeting "
        "port on every interface of the first machine, so keep that behind a firewall."
    ]


def _replicas_sentence(pool: Pool) -> str:
    """It has no full stop."""
    deployment, machines = pool.deployment, pool.copies_by_machine
    sentence = pool.size_in_words
    if pool.role == "server" and deployment.replicas > 1:
        sentence = f"The design has {deployment.replicas} replicas"
    sentence += f", and {_script_name(pool)} starts {machines[0]}"
    if len(machines) > 1:
        kind = "groups of machines" if deployment.machines > 1 else "machines"
        sentence += f": run it on each of {len(machines)} {kind}"
    if machines[-1] != machines[0]:
        sentence += f", but {_script_name(pool, '-last')}, which starts {machines[-1]}, on the last"
    return sentence


def _router_note(spec: Specification, deployment: Deployment, pools: list[PoolCommand]) -> str:
    note = f"Send requests to {ROUTER_SCRIPT}, on port {ROUTER_PORT}."
    if Routing.of(spec, pools).by_prefix:
        note += " It picks the replica that holds a prompt's prefix, as the design's hit rate assumes."
    if has_tensorrt_pools(spec, deployment):
        return note
    note += " It needs `pip install smg`"
    if deployment.prefill is None:
        return f"{note}."
    if spec.engine.name == "sglang" and deployment.device.vendor != "nvidia":
        return f"{note}, and the servers need Mooncake's transfer engine."
    return f"{note}, and the servers need NIXL."


def _network_note(pools: list[PoolCommand]) -> str:
    lists = " and ".join(hosts_variable(servers.pool.role) for servers in pools)
    has_key = pools[0].command.key_flag is not None
    note = f"For the router, list the machines' addresses in {lists}, in order and with spaces between them."
    if any(servers.nodes > 1 for servers in pools):
        note += " Of a copy that spans machines, list only the first."
    note += f" On each machine, set {NODE_ADDRESS} to its address on a private network."
    if not has_key:
        note += " These servers cannot ask for a key."
        return note if len(pools) > 1 else f"{note} Set {API_KEY} to one for the router."
    note += f" Set {API_KEY} to one key everywhere."
    return f"{note} The cache's transfer has no key." if len(pools) > 1 else note
