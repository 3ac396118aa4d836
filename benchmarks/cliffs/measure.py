"""One case, in a process of its own: compile it, then take the card and time it."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from filelock import FileLock

import perfgate_engine
from benchmarks.cliffs.files import Feeds, Files
from benchmarks.cliffs.results import Peer, Result, StepResult
from benchmarks.timing import Contender, race

PRECISION = "fp16"
ROUNDS = 7


def measure(files: Files, with_peer: bool, tuning: str) -> None:
    from perfgate_engine.cuda.device import open_device

    feeds, reference = files.load_arrays()
    card = FileLock(files.folder / "card.lock")

    @cache
    def loaded() -> perfgate_engine.Instance:
        # Kernels compile in the background while tuning's first line waits for the card.
        program = perfgate_engine.compile(
            files.model, "cuda", PRECISION, tuning=tuning, on_tuning=lambda _: card.acquire()
        )
        instance = program.load(feeds)
        card.acquire()
        return instance

    peers = peer_of(files.name, feeds, loaded) if with_peer else {}
    engine = Contender.of(loaded())
    ms = race({"engine": engine, **peers}, ROUNDS)
    Result(
        card=open_device().name,
        ms=ms["engine"],
        error=engine.error(reference),
        steps=[
            StepResult(x.step.description, x.kernel, x.ms, perfgate_engine.floor_ms(x.step, "cuda"))
            for x in loaded().profile()
        ],
        peer=next((Peer(name, ms[name], x.error(reference)) for name, x in peers.items()), None),
    ).save(files.result)
    os._exit(0)  # The next case waits for the card, and torch takes seconds to shut down.


def peer_of(name: str, feeds: Feeds, take_card: Callable[[], Any]) -> dict[str, Contender]:
    """torch.compile under a CUDA graph, or eager under one where that fails."""
    from benchmarks import peers
    from benchmarks.cliffs.catalog import CASES

    module, _ = CASES[name].build()
    network, inputs = peers.on_gpu(module, feeds, PRECISION)
    # Some models install hooks in their first run, which torch.compile cannot trace.
    for _ in range(2):
        try:
            return {"torch.compile": peers.captured(peers.compiled(network, take_card), inputs)}
        except Exception as error:
            print(f"torch.compile fails on {name}: {error!s:.300}", flush=True)
        take_card()
        network(*inputs)
    return {"eager": peers.captured(network, inputs)}
