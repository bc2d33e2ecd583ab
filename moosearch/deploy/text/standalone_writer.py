"""Has a model write text to calibrate itself on: ``python write_text.py MODEL OUT --tokens N [--mix FILE]``.

MODEL is a 16-bit GGUF file, for which this needs only llama.cpp's programs on PATH. Or it is a checkpoint's
folder or Hub id, for which this needs transformers. With FILE, the result takes turns between that text and
the model's. If OUT exists, it is left as it is.

The model continues a fixed list of openings in many styles, a batch at a time, by sampling with fixed seeds.
So the same command gives the same text on one machine.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

#: Neighbours differ in kind, so that any stretch of the text is varied.
OPENINGS = (
    "The history of the city begins",
    "def parse_",
    "Question: Why does",
    "She had not expected the letter, and",
    "Abstract. We study",
    "User: Can you help me write",
    "To solve for x, we first",
    "Officials said on Tuesday that",
    "#include <stdio.h>\n\n",
    "I have been using this laptop for",
    "La ciudad es conocida por",
    "In biology, a cell",
    "# Installation\n\nTo",
    "Dear colleagues,\n\nI am writing",
    "The central bank's decision",
    "export async function",
    '"Where were you last night?" he',
    "Problem: A train travels",
    "Patients with high blood pressure",
    "Die Geschichte des Landes",
    "Here are five tips for",
    "class Database:\n",
    "The match began badly for",
    "Philosophers have long argued",
    "Q: What is the difference between",
    "中国的经济",
    "A neural network is",
    "Last summer we travelled to",
    '{"id": 1, "name":',
    "Theorem. Let",
    "The film tells the story of",
    "User: Explain in simple terms",
    "During the Second World War,",
    "import numpy as np\n",
    "Question: How many",
    "Once upon a time, a small",
    "The experiment measured",
    "Customer: My order has not",
    "The derivative of",
    "Researchers announced today",
    "SELECT customer_id,",
    "Honestly, I think the problem with",
    "Le gouvernement a annoncé",
    "The planet's atmosphere",
    "## Usage\n\nThe library",
    "Summary: The report finds",
    "Our company helps small businesses",
    "public class Main {\n",
    "The old man looked at the sea and",
    "Step 1: Count the",
    "Common symptoms include",
    "Жители города",
    "When you learn a new language,",
    "fn main() {\n",
    "Her second album, released in",
    "The election was decided by",
    "Which of the following is",
    "日本の文化は",
    "An operating system manages",
    "Climate change affects",
    '<div class="',
    "The probability that",
    "Children learn best when",
    "User: I get an error when I",
)
#: Passages that are written at once. From 32 on, llama.cpp multiplies with BLAS or on a GPU.
BATCH = 32
#: About one window of 512 tokens.
PIECE_CHARACTERS = 2000

_SHORTEST_PASSAGE_TOKENS, _LONGEST_PASSAGE_TOKENS = 16, 256
_OPENING_TOKENS = 32
#: Each token is drawn from this many of the likeliest. The rest of the tail derails small models.
_CANDIDATES = 100
# llama-server fails on a reply that is not UTF-8, which a model can spell byte by byte.
_ONLY_TEXT = r"root ::= [\t\n -\uD7FF]*"
LOOPBACK = "127.0.0.1"
_LOADING_S, _STOPPING_S = 600, 10
_PROGRESS_LINES = 20

#: ``continue_batch(openings, tokens for each, seed)`` gives the text that follows each opening.
Writer = Callable[[Sequence[str], int, int], list[str]]


class ProgramError(Exception):
    """A program failed. The message ends with its log."""


def pieces(text: str) -> list[str]:
    """``text`` in stretches of about `PIECE_CHARACTERS`, cut after a line or a word where there is one."""
    found, start = [], 0
    while start < len(text):
        end = start + PIECE_CHARACTERS
        if end < len(text):
            earliest = end - PIECE_CHARACTERS // 4
            cut = text.rfind("\n", earliest, end)
            if cut < 0:
                cut = text.rfind(" ", earliest, end)
            if cut >= 0:
                end = cut + 1
        found.append(text[start:end])
        start = end
    return found


def mixed(first: str, second: str) -> str:
    """Pieces of the two texts in turn, so that any opening of the result has as much of each."""
    if not first or not second:
        return first or second
    turns = itertools.zip_longest(pieces(first), pieces(second))
    return "\n\n".join(piece for turn in turns for piece in turn if piece)


def write(continue_batch: Writer, tokens: int) -> str:
    """About ``tokens`` tokens, in as few batches as the longest passage allows."""
    batches, length = _batches_and_length(tokens)
    passages = []
    for number in range(batches):
        openings = [OPENINGS[(number * BATCH + row) % len(OPENINGS)] for row in range(BATCH)]
        for opening, rest in zip(openings, continue_batch(openings, length, number + 1), strict=True):
            passages.append((opening + rest).replace("\0", "").rstrip())
    return "\n\n".join(passages) + "\n"


def _batches_and_length(tokens: int) -> tuple[int, int]:
    batches = math.ceil(tokens / (BATCH * _LONGEST_PASSAGE_TOKENS))
    return batches, max(math.ceil(tokens / (BATCH * batches)), _SHORTEST_PASSAGE_TOKENS)


class Tally:
    """Prints how far the writing is. Once nobody reads that any more, the print ends the program."""

    def __init__(self, tokens: int) -> None:
        batches, length = _batches_and_length(tokens)
        self._total, self._done, self._lines = batches * length * BATCH, 0, 0

    def add(self, tokens: int) -> None:
        self._done = min(self._done + tokens, self._total)
        if _PROGRESS_LINES * self._done // self._total > self._lines:
            self._lines = _PROGRESS_LINES * self._done // self._total
            print(f"The model has written {self._done} of {self._total} tokens.", flush=True)


@contextlib.contextmanager
def llama_server(command: Sequence[str], environment: Mapping[str, str], log: Path) -> Iterator[int]:
    """Run ``command`` on a free port of loopback, and yield the port once the model is loaded."""
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        port = probe.getsockname()[1]
    # These come last, so they override the other arguments and LLAMA_ARG_HOST.
    command = [*command, "--host", LOOPBACK, "--port", str(port)]
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
    try:
        deadline = time.monotonic() + _LOADING_S
        while not _is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise ProgramError(f"llama-server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.1)
        yield port
    finally:
        server.terminate()
        try:
            server.wait(_STOPPING_S)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


@contextlib.contextmanager
def llama_cpp_writer(model: Path, tokens: int, scratch: Path) -> Iterator[Writer]:
    """Writes with a 4-bit copy of ``model``, which is quicker and needs a third of the memory."""
    copy, tally = scratch / "writer.gguf", Tally(tokens)
    threads = os.environ.get("OMP_NUM_THREADS", "")
    thread_count = [threads] if threads.isdecimal() and int(threads) else []
    command = ["llama-quantize", "--allow-requantize", str(model), str(copy), "Q4_0", *thread_count]
    quantized = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if quantized.returncode:
        raise ProgramError(f"llama-quantize failed:\n{quantized.stderr.decode(errors='replace')}")

    context = BATCH * (_OPENING_TOKENS + _batches_and_length(tokens)[1])
    command = ["llama-server", "--model", str(copy), "--parallel", str(BATCH), "--ctx-size", str(context)]
    if thread_count:
        command += ["--threads", *thread_count]
    # The user's settings for a server, such as its key, are not meant for this one.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("LLAMA_ARG_", "LLAMA_API_"))
    }
    with llama_server(command, environment | {"LLAMA_ARG_CACHE_RAM": "0"}, scratch / "server.log") as port:
        yield lambda openings, length, seed: _complete(port, openings, length, seed, tally)


def _complete(port: int, openings: Sequence[str], length: int, seed: int, tally: Tally) -> list[str]:
    """All the openings go in one request, so that the server batches them alike every time."""
    request = {
        "prompt": list(openings),
        "n_predict": length,
        "seed": seed,
        "temperature": 1.0,
        "top_k": _CANDIDATES,
        "top_p": 1.0,
        "min_p": 0.0,
        "ignore_eos": True,
        "grammar": _ONLY_TEXT,
        "cache_prompt": False,
        "stream": True,
    }
    written = [""] * len(openings)
    finished = 0
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("POST", "/completion", json.dumps(request), {"Content-Type": "application/json"})
        for line in connection.getresponse():
            text = line.decode(errors="replace").removeprefix("data:").strip()
            if not text.startswith("{"):
                continue
            event = json.loads(text)
            if "error" in event:
                raise ProgramError(f"llama-server failed: {event['error']}")
            written[event["index"]] += event["content"]
            finished += event["stop"]
            tally.add(1)
    if finished < len(openings):
        raise ProgramError("llama-server stopped before the text was written. Is memory short?")
    return written


def transformers_writer(source: str, tokens: int) -> Writer:
    """Writes with the whole model in memory: on a GPU if it takes at most half of that, else on the CPU."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    has_bfloat16 = torch.cuda.is_available() or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        source,
        dtype=torch.bfloat16 if has_bfloat16 else torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
    )
    if torch.cuda.is_available() and 2 * model.get_memory_footprint() < torch.cuda.mem_get_info()[0]:
        model.to("cuda")
    # The checkpoint's own penalties and stop tokens would change what is drawn.
    model.generation_config = transformers.GenerationConfig(pad_token_id=0)
    special = [number for number, token in tokenizer.added_tokens_decoder.items() if token.special]
    tally = Tally(tokens)

    def continue_batch(openings: Sequence[str], length: int, seed: int) -> list[str]:
        generator = torch.Generator().manual_seed(seed)

        def draw(_: Any, scores: Any) -> Any:
            """Scores in which only the drawn token counts. transformers' own draw is slow on a CPU."""
            scores = scores[:, : len(tokenizer)].clone()
            scores[:, [number for number in special if number < scores.shape[1]]] = -math.inf
            likeliest = scores.topk(min(_CANDIDATES, scores.shape[1]))
            places = torch.multinomial(likeliest.values.softmax(-1).cpu(), 1, generator=generator)
            drawn = likeliest.indices.gather(1, places.to(scores.device))
            tally.add(len(openings))
            return torch.zeros_like(scores).scatter_(1, drawn, 1.0)

        rows = [tokenizer(opening)["input_ids"] for opening in openings]
        width = max(map(len, rows))
        # The padding goes on the left, so that every opening ends where the writing starts.
        padded = torch.zeros((len(rows), width), dtype=torch.long, device=model.device)
        mask = torch.zeros_like(padded)
        for index, row in enumerate(rows):
            padding = width - len(row)
            padded[index, padding:] = torch.tensor(row)
            mask[index, padding:] = 1
        context = getattr(model.config.get_text_config(), "max_position_embeddings", width + length)
        output = model.generate(
            padded, attention_mask=mask, max_new_tokens=min(length, context - width), logits_processor=[draw]
        )
        # Some tokenizers drop a space at the start of what they decode, so the opening is decoded too.
        written = []
        for row, new in zip(rows, output[:, width:].tolist(), strict=True):
            start = len(tokenizer.decode(row, skip_special_tokens=True))
            written.append(tokenizer.decode(row + new, skip_special_tokens=True)[start:])
        return written

    return continue_batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tokens", type=int, required=True)
    parser.add_argument("--mix", type=Path)
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1.")
    if os.path.lexists(arguments.out):
        print(f"{arguments.out} is already there, so it is kept.")
        return
    # This way the server is stopped and the copy removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        given = arguments.mix.read_text("utf-8-sig", errors="replace") if arguments.mix else ""
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=arguments.out.parent) as folder:
            if arguments.model.lower().endswith(".gguf"):
                with llama_cpp_writer(Path(arguments.model), arguments.tokens, Path(folder)) as writer:
                    text = write(writer, arguments.tokens)
            else:
                text = write(transformers_writer(arguments.model, arguments.tokens), arguments.tokens)
            finished = Path(folder, "text")
            finished.write_text(mixed(given, text), encoding="utf-8", newline="\n")
            finished.replace(arguments.out)
    except (ProgramError, OSError, http.client.HTTPException) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
