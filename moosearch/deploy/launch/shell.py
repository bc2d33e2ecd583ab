"""The text of a shell script that starts servers, and stops them all when it is stopped."""

from moosearch.deploy.launch.command import Command, shell_line, variables_in


def script(lines: list[str]) -> str:
    """A shell script that works in its own folder, and stops at the first failure."""
    return "\n".join(["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *lines, ""])


def requirement(variable: str) -> str:
    """The line that stops a script if ``variable`` is unset or empty."""
    return f': "${{{variable}:?must be set}}"'


def serving_script(comment: list[str], command: Command, processes: list[str]) -> str:
    """Starts ``processes``, which are the lines of the copies of ``command``.

    The script's own arguments go to the engine.
    """
    words = [*command.words, *(command.other_nodes or ()), *command.environment.values()]
    lines = [*comment, *map(requirement, variables_in(words))]
    lines += [f"export {name}={shell_line([value])}" for name, value in command.environment.items()]
    new_meeting_file = []
    if command.meeting_file_variable:
        new_meeting_file = [f'export {command.meeting_file_variable}="file://$(mktemp)"']
    if command.other_nodes:
        lines.append(f'[ "$NODE_RANK" = 0 ] || exec {shell_line(command.other_nodes)} "$@"')
    if len(processes) == 1:
        return script([*lines, *new_meeting_file, f'exec {processes[0]} "$@"'])
    started = []
    for process in processes:
        started += [*new_meeting_file, f'{process} "$@" &', 'copies="$copies $!"']
    waiting = 'for copy in $copies; do wait "$copy"; done'
    stopping = ["copies=", "trap 'kill $copies 2>/dev/null || :' EXIT", "trap 'exit 130' INT TERM"]
    return script([*lines, *stopping, *started, waiting])
