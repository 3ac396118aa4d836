"""One case, in a process of its own: export and compile it, then take the card and time it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

import perfgate_engine
from benchmarks import peers
from benchmarks.cliffs.cases import Feeds
from benchmarks.cliffs.catalog import CASES
from benchmarks.cliffs.results import Peer, Result, StepResult
from benchmarks.models import session
from benchmarks.timing import Contender, race

PRECISION = "fp16"
ROUNDS = 7


@dataclass(frozen=True)
class Settings:
    folder: Path
    with_peer: bool
    tuning: str


def measure(name: str, settings: Settings) -> None:
    started = time.perf_counter()
    torch.set_num_threads(1)
    path, feeds, module = CASES[name].prepare(settings.folder / f"{name}.onnx")
    reference = session(path, 1).run(None, feeds)
    card = FileLock(settings.folder / "card.lock")

    @cache
    def loaded() -> perfgate_engine.Instance:
        # Kernels compile in the background while tuning's first line waits for the card.
        program = perfgate_engine.compile(
            path, "cuda", PRECISION, tuning=settings.tuning, on_tuning=lambda _: card.acquire()
        )
        instance = program.load(feeds)
        card.acquire()
        return instance

    peer = _peer(module, feeds, loaded) if module and settings.with_peer else None
    instance = loaded()
    ms, peer_ms, steps = timed(instance, peer[1] if peer else None)
    Result(
        field=CASES[name].field,
        card=torch.cuda.get_device_name(),
        ms=ms,
        error=Contender.of(instance).error(reference),
        steps=steps,
        peer=Peer(peer[0], peer_ms, peer[1].error(reference)) if peer else None,
        seconds=time.perf_counter() - started,
    ).save(settings.folder / f"{name}.json")
    os._exit(0)  # The next case waits for the card, and torch takes seconds to shut down.


def timed(
    instance: perfgate_engine.Instance, peer: Contender | None
) -> tuple[float, float, list[StepResult]]:
    ms = race({"engine": Contender.of(instance)} | ({"peer": peer} if peer else {}), ROUNDS)
    steps = [
        StepResult(x.step.description, x.kernel, x.ms, perfgate_engine.floor_ms(x.step, "cuda"))
        for x in instance.profile()
    ]
    return ms["engine"], ms.get("peer", 0.0), steps


def _peer(module: Any, feeds: Feeds, take_card: Callable[[], Any]) -> tuple[str, Contender]:
    """torch.compile under a CUDA graph, or eager where that fails."""
    network, inputs = peers.on_gpu(module, feeds, PRECISION)
    try:
        return "torch.compile", peers.captured(peers.compiled(network, take_card), inputs)
    except Exception as error:
        print(f"torch.compile fails, so eager is the peer: {error!s:.300}", flush=True)
    take_card()
    return "eager", peers.captured(network, inputs)
