"""Sending requests at set times to a server with OpenAI's completions API, and timing their tokens."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from moosearch.accuracy.profiling.steps import Progress
from moosearch.arrays import Indices
from moosearch.deploy.prompt_origins import COMMON_TEXT, Origins
from moosearch.deploy.verify.replies import CUT_OFF, Reply, read_stream
from moosearch.deploy.verify.served_model import Listed
from moosearch.design.traffic import Requests
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted

API_KEY_VARIABLE = "MOOSEARCH_API_KEY"
#: The first tokens of a vocabulary are often special ones.
_FIRST_PLAIN_TOKEN, _MOST_TOKENS_USED = 300, 10_000
_CONNECT_S, _SILENCE_S = 10, 600
_WARM_UP_TRIES = 5

#: Gives the name to ask for, from the models that a server lists.
Chooser = Callable[[list[Listed]], str]


def api_root(url: str) -> str:
    """The address of a server's API, however much of it was typed.

    >>> api_root("localhost:8000"), api_root("https://example.org/llm/v1/completions")
    ('http://localhost:8000/v1', 'https://example.org/llm/v1')
    """
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(f"{quoted(url)} is not the address of a server, such as http://localhost:8000.")
    if parts.username or parts.query:
        raise InputError(f"The address must hold no password or query. Put a key in {API_KEY_VARIABLE}.")
    path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}/v1"


def send(
    root: str,
    choose: Chooser,
    requests: Requests,
    origins: Origins,
    vocabulary: int,
    progress: Progress,
) -> tuple[str, list[Reply]]:
    """The name of the model that was asked for, and a reply for each request. None waits for another.

    Prompts are token numbers, so their lengths are exact. They are new each time, since a server would
    answer an earlier run's from its cache.
    """
    sending = _Sender(root, requests, origins, vocabulary, progress)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(sending.run(choose))
    # A notebook's own loop is running in this thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, sending.run(choose)).result()


class _Sender:
    def __init__(
        self, root: str, requests: Requests, origins: Origins, vocabulary: int, progress: Progress
    ) -> None:
        self._aiohttp = require("aiohttp", "load")
        self._root, self._requests, self._progress, self._done = root, requests, progress, 0
        self._random = np.random.default_rng()
        self._tokens = min(_FIRST_PLAIN_TOKEN, vocabulary // 4), min(_MOST_TOKENS_USED, vocabulary - 2)
        self._origins = origins
        self._common_text = self._new_tokens(origins.common_text_tokens)
        #: The prompts that have been made and that a later request goes on from, by their number.
        self._earlier_prompts: dict[int, Indices] = {COMMON_TEXT: self._common_text}
        self._last_use = {earlier: number for number, earlier in enumerate(origins.earlier_request.tolist())}

    async def run(self, choose: Chooser) -> tuple[str, list[Reply]]:
        aiohttp, key, requests = self._aiohttp, os.environ.get(API_KEY_VARIABLE, "").strip(), self._requests
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_S, sock_read=_SILENCE_S),
            headers={"Authorization": f"Bearer {key}"} if key else {},
        ) as session:
            model = choose(await self._listed_models(session))
            await self._warm_up(session, model)
            due = time.perf_counter() + 0.05 + requests.arrival_s - requests.arrival_s[0]
            self._done = 0
            asked = []
            for number, at in enumerate(due.tolist()):
                # Prompts are made in order, since each may go on from an earlier one.
                await asyncio.sleep(at - time.perf_counter())
                asking = self._ask(
                    session, model, self._prompt(number), int(requests.output_tokens[number]), at
                )
                asked.append(asyncio.create_task(asking))
            return model, await asyncio.gather(*asked)

    def _prompt(self, number: int) -> Indices:
        earlier, repeated_tokens = (int(column[number]) for column in self._origins)
        start = self._earlier_prompts[earlier][:repeated_tokens]
        prompt = np.append(start, self._new_tokens(int(self._requests.prompt_tokens[number]) - len(start)))
        if self._last_use[earlier] == number:
            del self._earlier_prompts[earlier]
        if number in self._last_use:
            self._earlier_prompts[number] = prompt
        return prompt

    def _new_tokens(self, count: int) -> Indices:
        return self._random.integers(*self._tokens, count)

    async def _warm_up(self, session: Any, model: str) -> None:
        """Have one request answered before any is timed, which also caches the common text."""
        for _ in range(_WARM_UP_TRIES):
            prompt = np.append(self._common_text, self._new_tokens(8))
            reply = await self._ask(session, model, prompt, 2, time.perf_counter())
            if not reply.failure:
                return
        raise InputError(
            f"{self._root}/completions: the first {_WARM_UP_TRIES} requests all failed: {reply.failure}"
        )

    async def _listed_models(self, session: Any) -> list[Listed]:
        address, timeout = f"{self._root}/models", self._aiohttp.ClientTimeout(total=_CONNECT_S)
        try:
            async with session.get(address, allow_redirects=False, timeout=timeout) as response:
                if response.status != 200:
                    hint = f" Put its key in {API_KEY_VARIABLE}." if response.status in (401, 403) else ""
                    raise InputError(f"{address}: the server answered with status {response.status}.{hint}")
                entries = (await response.json(content_type=None))["data"]
                listed = [Listed(str(entry["id"]), str(entry.get("root") or "")) for entry in entries]
        except InputError:
            raise
        except (self._aiohttp.ClientError, TimeoutError) as error:
            raise InputError(
                f"{address}: no answer: {error or 'it timed out'}. Is the server running?"
            ) from None
        except (ValueError, LookupError, TypeError):
            listed = []
        if not listed:
            raise InputError(f"{address}: the answer lists no model, as OpenAI's API would.")
        return listed

    async def _ask(self, session: Any, model: str, prompt: Indices, output_tokens: int, due: float) -> Reply:
        body = {
            "model": model,
            "prompt": prompt.tolist(),
            "max_tokens": output_tokens,
            "ignore_eos": True,
            # Otherwise a model that goes on with end-of-text tokens would stream no text to time.
            "skip_special_tokens": False,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        late_ms = 1e3 * (time.perf_counter() - due)
        try:
            async with session.post(
                f"{self._root}/completions", json=body, allow_redirects=False
            ) as response:
                if response.status != 200:
                    text = (await response.content.read(1000)).decode(errors="replace")
                    return Reply(failure=f"status {response.status}, {quoted(text)}")
                reply = await read_stream(response.content, due, output_tokens)
                return replace(reply, late_ms=late_ms)
        except self._aiohttp.ClientPayloadError:
            return Reply(failure=CUT_OFF)
        except (self._aiohttp.ClientError, TimeoutError) as error:
            return Reply(failure=quoted(error) if str(error) else type(error).__name__)
        except (ValueError, LookupError, AttributeError, TypeError):
            return Reply(failure="the reply is not a stream of completions")
        finally:
            self._done += 1
            self._progress(self._done, len(self._requests))
