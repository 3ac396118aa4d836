"""One case, in a process of its own. It has the card only while it tunes and times."""

import os
from dataclasses import replace

import torch

import perfgate_engine
from benchmarks import peers
from benchmarks.card import Card
from benchmarks.cliffs.cases import Exported
from benchmarks.cliffs.catalog import CASES
from benchmarks.cliffs.files import Feeds, Files
from benchmarks.cliffs.results import Peer, Result, StepResult
from benchmarks.models import session
from benchmarks.timing import Contender, race

PRECISION = "fp16"
ROUNDS = 7


def measure(files: Files, with_peer: bool, tuning: str) -> None:
    """The engine's result is saved first, and stands if the peer fails or the run is killed."""
    from perfgate_engine.cuda.device import open_device

    # The other cores have cases of their own.
    torch.set_num_threads(1)
    torch._inductor.config.compile_threads = 1
    case, card = CASES[files.name], Card(files.folder)
    files.result.unlink(missing_ok=True)
    if not files.is_prepared:
        feeds = case.write(files.model)
        files.save_arrays(feeds, session(files.model, 1).run(None, feeds))
    feeds, reference = files.load_arrays()

    options = {"tuning": tuning, "before_timing": card.take}
    instance = perfgate_engine.compile(files.model, "cuda", PRECISION, **options).load(feeds)
    card.take()
    engine = Contender.of(instance)
    result = Result(
        card=open_device().name,
        ms=race({"engine": engine}, ROUNDS)["engine"],
        error=engine.error(reference),
        steps=[
            StepResult(x.step.description, x.kernel, x.ms, perfgate_engine.floor_ms(x.step, "cuda"))
            for x in instance.profile()
        ],
        peer=None,
    )
    result.save(files.result)
    if with_peer and isinstance(case, Exported):
        card.give_back()
        name, peer = peer_of(files.name, case, feeds, card)
        ms = race({"engine": engine, name: peer}, ROUNDS)
        timed = Peer(name, ms[name], peer.error(reference))
        replace(result, ms=ms["engine"], peer=timed).save(files.result)
    card.give_back()
    os._exit(0)  # torch takes seconds to shut down.


def peer_of(name: str, case: Exported, feeds: Feeds, card: Card) -> tuple[str, Contender]:
    """torch.compile under a CUDA graph, or eager under one where that fails. Takes the card."""
    module, _ = case.build()
    network, inputs = peers.on_gpu(module, feeds, PRECISION)
    peers.load_libraries()
    # Some models install hooks in their first run, which torch.compile cannot trace.
    for _ in range(2):
        try:
            return "torch.compile", peers.captured(peers.compiled(network, card.take), inputs)
        except Exception as error:
            print(f"torch.compile fails on {name}: {error!s:.300}", flush=True)
        card.take()
        network(*inputs)
        card.give_back()
    card.take()
    return "eager", peers.captured(network, inputs)
