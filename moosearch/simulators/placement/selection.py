"""Which layers a user means by a name, a kind of operation or a pattern."""

import fnmatch
from collections import defaultdict
from collections.abc import Sequence

from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted, suggestion


class Selector:
    """Finds layers by name (``blk.3.ffn_up``), operation (``ffn_up``, ``Conv``) or pattern (``blk.3.*``).

    >>> selector = Selector(["blk.1.up", "blk.10.up", "output"], ["up", "up", "output"])
    >>> selector.find("UP"), selector.find("blk.1.*")
    ([0, 1], [0])
    """

    def __init__(self, names: Sequence[str], operations: Sequence[str]) -> None:
        self._names = names
        self._layer_of_name = {name: index for index, name in enumerate(names)}
        self._suggestions = [*dict.fromkeys(operations), *names]
        self._layers_of_spelling: defaultdict[str, list[int]] = defaultdict(list)
        for index, (name, operation) in enumerate(zip(names, operations, strict=True)):
            # A fused group, such as Conv+Relu, also answers to its first operation.
            first_operation = operation.split("+")[0]
            for spelling in {fold(name), fold(operation), fold(first_operation)}:
                self._layers_of_spelling[spelling].append(index)

    def find(self, text: str) -> list[int]:
        """The indices of the layers that ``text`` means. An exact name comes first, and a pattern last."""
        if text in self._layer_of_name:
            return [self._layer_of_name[text]]
        if fold(text) in self._layers_of_spelling:
            return self._layers_of_spelling[fold(text)]
        pattern = text.lower()
        found = [
            index for index, name in enumerate(self._names) if fnmatch.fnmatchcase(name.lower(), pattern)
        ]
        if not found:
            hint = suggestion(text, self._suggestions)
            raise InputError(f"no layer or operation matches {quoted(text)}. {hint}")
        return found
