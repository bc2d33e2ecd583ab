"""``quantize.sh``: the steps that build a GGUF file, under the same rule for files as moosearch itself.

The script may run on a machine without moosearch. So it reads the folder's record itself, to refuse a file
that is not ours, and adds what it builds to the record, so that a later export may remove that.
"""

import json
import shlex
from collections.abc import Mapping, Sequence

from moosearch.deploy.export.bundle import model_group
from moosearch.deploy.launch.command import Variable, shell_line
from moosearch.inputs.record import HIDDEN_FOLDER, RECORD_FILE

_FUNCTIONS = """\
set -e
cd "$(dirname "$0")"
record=@RECORD@

# The start of the line under which the record lists the name $1 with the content of the file $2.
entry() {
    sum=$(sha256sum <"$2" 2>/dev/null || shasum -a 256 <"$2") || return
    printf '{"name": "%s", "sha256": "%s"' "$1" "${sum%% *}"
}

# Stop unless $1 is absent, or is what moosearch or this script wrote.
require_replaceable() {
    if [ ! -e "$1" ] && [ ! -L "$1" ]; then return; fi
    if [ -f "$1" ] && [ ! -L "$1" ] && line=$(entry "$1" "$1") && grep -qsF "$line" "$record"; then return; fi
    echo "$PWD/$1: this script did not build it, or it has changed since. Move it away first." >&2
    exit 2
}

# Record the finished file $1, and move it into place.
keep() {
    start=$(entry "$1" "$unfinished/$1")
    size=$(wc -c <"$unfinished/$1")
    require_replaceable "$1"
    mkdir -p "$(dirname "$record")"
    printf '%s, "size_bytes": %s, "verb": "export", "group": "@GROUP@"}\\n' "$start" "$size" >>"$record"
    mv -f "$unfinished/$1" "$1"
}
"""
_UNFINISHED_FOLDER = """\
unfinished=$(mktemp -d unfinished-XXXXXX)
trap 'rm -rf "$unfinished"' EXIT
trap 'exit 130' HUP INT TERM
"""


def unfinished(name: str) -> Variable:
    """Where a step writes the file ``name``, which is moved into place once it is whole."""
    return Variable("unfinished").followed_by(f"/{name}")


#: The commands that make each file, in order.
Steps = Mapping[str, Sequence[Sequence[str]]]


def quantize_script(steps: Steps, weights: str) -> str:
    """``weights`` names what the steps start from."""
    functions = _FUNCTIONS.replace("@RECORD@", f"{HIDDEN_FOLDER}/{RECORD_FILE}")
    lines = [
        "#!/bin/sh",
        f"# Builds {', '.join(steps)} from the weights of {json.dumps(weights)}.",
        functions.replace("@GROUP@", model_group("llama.cpp")),
        *(shlex.join(["require_replaceable", name]) for name in steps),
        _UNFINISHED_FOLDER,
    ]
    for name, commands in steps.items():
        lines += [*map(shell_line, commands), shlex.join(["keep", name])]
    return "\n".join([*lines, ""])
