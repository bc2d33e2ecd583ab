"""The times of one streamed reply of OpenAI's completions API, or why it counts as a failure.

vLLM, SGLang and llama-server send a line of ``data:`` for each piece of text, and give the last a
``finish_reason``. A piece may be empty, as when a token is only part of a character. An error comes as an
event of its own, after the status 200. A request that the server aborts may end in good order, with only
its ``finish_reason`` to tell.
"""

import json
import math
import time
from collections.abc import AsyncIterable
from dataclasses import dataclass

from moosearch.inputs.names import quoted

CUT_OFF = "the stream was cut off before the reply had ended"
#: The reasons for which a reply ends in the ordinary way.
_REACHED_LIMIT, _CHOSE_TO_STOP = "length", "stop"


@dataclass(frozen=True)
class Reply:
    """Times are from when the request was due."""

    ttft_ms: float = math.nan
    latency_ms: float = math.nan
    output_tokens: int = 0
    #: How much later than that it was sent.
    late_ms: float = 0.0
    #: Whether the model ended it before it had all the tokens that were asked for.
    stopped_early: bool = False
    failure: str = ""


async def read_stream(lines: AsyncIterable[bytes], due: float, asked_tokens: int) -> Reply:
    """Time the lines as they arrive. ``due`` is a reading of `time.perf_counter`."""
    stream = _Stream()
    async for line in lines:
        stream.take(line, elapsed_ms=1e3 * (time.perf_counter() - due))
    if failure := stream.failure(asked_tokens):
        return Reply(failure=failure)
    stopped_early = stream.finish_reason == _CHOSE_TO_STOP and stream.tokens < asked_tokens
    # Without a count from the server, a piece may hold several tokens.
    tokens = stream.tokens if stopped_early or stream.counted_tokens is not None else asked_tokens
    return Reply(stream.text_times_ms[0], stream.last_token_ms, tokens, stopped_early=stopped_early)


class _Stream:
    """What has arrived of one reply."""

    def __init__(self) -> None:
        self.text_times_ms: list[float] = []
        self.last_token_ms = math.nan
        self.counted_tokens: int | None = None
        self.finish_reason: str | None = None
        self._error: object = None
        self._has_end_mark = False

    @property
    def tokens(self) -> int:
        return len(self.text_times_ms) if self.counted_tokens is None else self.counted_tokens

    def take(self, line: bytes, elapsed_ms: float) -> None:
        field, _, content = line.strip().partition(b":")
        if field == b"error":
            self._error = content.strip().decode(errors="replace")
        # A line without its end is what is left of an event that was cut off.
        if field != b"data" or not (line.endswith(b"\n") or content.strip() == b"[DONE]"):
            return
        if content.strip() == b"[DONE]":
            self._has_end_mark = True
            return
        event = json.loads(content)
        error = event.get("error")
        if error:
            self._error = error.get("message", error) if isinstance(error, dict) else error
        usage = event.get("usage") or {}
        if usage.get("completion_tokens"):
            self.counted_tokens = int(usage["completion_tokens"])
        for choice in event.get("choices") or ():
            if choice.get("text"):
                self.text_times_ms.append(elapsed_ms)
            if self.finish_reason is None:
                self.last_token_ms = elapsed_ms
                self.finish_reason = choice.get("finish_reason") or None

    def failure(self, asked_tokens: int) -> str:
        """Why the reply is not whole, or nothing if it is."""
        if self._error:
            return f"the server reported {quoted(self._error)}"
        if self.finish_reason is None:
            if not self._has_end_mark or self.tokens < asked_tokens:
                return CUT_OFF
        elif self.finish_reason not in (_REACHED_LIMIT, _CHOSE_TO_STOP):
            return f"the server ended the reply with {quoted(self.finish_reason)}"
        is_counted_short = self.counted_tokens is not None and self.counted_tokens < asked_tokens
        if self.finish_reason == _REACHED_LIMIT and is_counted_short:
            return "the server cut the reply short, at a limit of its own such as its context"
        if not self.text_times_ms:
            return "the reply streamed no text"
        return ""
