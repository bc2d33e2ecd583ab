"""``router.sh``: the router, told where each replica is."""

from dataclasses import replace

from moosearch.deploy.launch.command import Command, Variable, shell_line
from moosearch.deploy.launch.listening import API_KEY, LOOPBACK_ADDRESS, opening_comment, with_key
from moosearch.deploy.launch.pools import Pool, Role
from moosearch.deploy.launch.router import (
    Endpoint,
    Routing,
    gateway,
    has_tensorrt_pools,
    tensorrt_router,
    with_endpoints,
)
from moosearch.deploy.launch.servers import PoolCommand
from moosearch.deploy.launch.shell import requirement, script
from moosearch.design.deployment import Deployment
from moosearch.runs.specification import Specification

ROUTER_SCRIPT = "router.sh"


def hosts_variable(role: Role) -> str:
    """The variable in which the user lists a pool's machines."""
    return f"{role.upper()}_HOSTS"


def router_script(
    spec: Specification, deployment: Deployment, pools: list[PoolCommand], *, is_local: bool
) -> str:
    """``is_local`` says that all servers are on the router's machine, on loopback."""
    lines, endpoints = [], []
    for servers in pools:
        hosts = [LOOPBACK_ADDRESS]
        if not is_local:
            names = _host_names(servers.pool)
            lines += _lines_that_read_hosts(servers.pool.role, names)
            hosts = [f"${name}" for name in names]
        endpoints += _endpoints(servers, hosts)
    routing = Routing.of(spec, pools)
    if has_tensorrt_pools(spec, deployment):
        router = tensorrt_router(endpoints, LOOPBACK_ADDRESS, routing)
        comment = [
            f"# The router takes requests from this machine only, on {LOOPBACK_ADDRESS}.",
            "# It cannot ask for a key, so put a proxy that does before it.",
        ]
    else:
        router = gateway(routing)
        router = with_endpoints(router, endpoints)
        comment = opening_comment(ROUTER_SCRIPT, router.key_flag)
    if router.key_flag and not is_local:
        # The router shows its key to the servers, so both have the same.
        router = with_key(router)
        lines.append(requirement(API_KEY))
        comment = [
            f"# The router takes requests that carry {API_KEY}, from this machine only. To open it:",
            f"#   sh {ROUTER_SCRIPT} --host ADDRESS",
        ]
    return script([*comment, *lines, *_lines_that_start(router)])


def _host_names(pool: Pool) -> list[str]:
    return [f"{pool.role.upper()}_{number}" for number in range(1, len(pool.copies_by_machine) + 1)]


def _lines_that_read_hosts(role: Role, names: list[str]) -> list[str]:
    """They put each word of the user's list into one of ``names``, and stop at too few or too many."""
    variable = hosts_variable(role)
    wanted = "one address" if len(names) == 1 else f"{len(names)} addresses, with spaces between them"
    return [
        requirement(variable),
        f"read -r {' '.join(names)} surplus <<END",
        f"${variable}",
        "END",
        f'if [ -z "${names[-1]}" ] || [ -n "$surplus" ]; then',
        f'  echo "{variable} must be {wanted}." >&2',
        "  exit 2",
        "fi",
    ]


def _endpoints(servers: PoolCommand, hosts: list[str]) -> list[Endpoint]:
    endpoints = []
    for host, copies in zip(hosts, servers.pool.copies_by_machine, strict=True):
        for copy in range(copies):
            first = Endpoint.of(servers, host, copy)
            ports = range(first.port, first.port + servers.command.request_ports)
            endpoints += [replace(first, port=port) for port in ports]
    return endpoints


def _lines_that_start(router: Command) -> list[str]:
    """It reads the servers' addresses from a file, which the script writes once it knows them."""
    ((name, text),) = router.files.items()
    words = [Variable("config") if word == name else word for word in router.words]
    writing = ["config=$(mktemp)", 'cat >"$config" <<END', text.rstrip(), "END"]
    return [*writing, f'exec {shell_line(words)} "$@"']
