"""Which addresses a started server listens on.

Requests are taken on loopback alone, until the user passes ``--host`` to ``serve.sh``. The GPU servers also
open ports between their own processes, which have no key. Those are kept on loopback too, or for a copy that
spans machines, on the address and the interface that the user names.
"""

from moosearch.deploy.launch.command import Variable

LOOPBACK_ADDRESS = "127.0.0.1"
#: The GPU servers run only on Linux, where it has this name.
_LOOPBACK_INTERFACE = "lo"
NODE_ADDRESS, NODE_INTERFACE = Variable("NODE_ADDRESS"), Variable("NODE_INTERFACE")


def internal_address(nodes: int) -> str:
    """The address at which the processes of a copy on ``nodes`` machines reach this machine."""
    return LOOPBACK_ADDRESS if nodes == 1 else NODE_ADDRESS


def collectives_environment(nodes: int) -> dict[str, str]:
    """Keeps Gloo and NCCL to one interface. By themselves they choose one that faces the network."""
    interface = _LOOPBACK_INTERFACE if nodes == 1 else NODE_INTERFACE
    return {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}


def opening_comment(key_flag: str | None) -> list[str]:
    """The lines of ``serve.sh`` that tell how to open a server whose key is set by ``key_flag``."""
    default = f"# The server takes requests from this machine only, on {LOOPBACK_ADDRESS}."
    if key_flag is None:
        return [
            default,
            "# It cannot ask for a key, so put a proxy that does before it. On a network that you trust:",
            "#   sh serve.sh --host ADDRESS",
        ]
    return [
        default,
        "# To open it to others, name the address to listen on, and a key that their requests must carry:",
        f"#   sh serve.sh --host ADDRESS {key_flag} KEY",
    ]
