"""Mask R-CNN on a GPU beside torch eager, which is all that runs its data-dependent shapes."""

import perfgate_engine
from benchmarks.models import ROOT, prepare, session
from benchmarks.timing import Contender, meets, race
from perfgate.zoo import Precision, find_case
from perfgate.zoo.recipes import torch_module
from perfgate_engine.ir.types import Array

ROW = "mask-rcnn"
RATE_OVER_EAGER = 1.5
EAGER = "torch eager"
REFERENCE_THREADS = 4


def contenders() -> tuple[perfgate_engine.Instance, dict[str, Contender], float]:
    """With the engine's error over its limit. torch keeps its default: convolutions in TF32."""
    import torch

    case = find_case(ROW, ROOT / "models.yaml", precision=Precision.FP32)
    path, feeds = prepare(case)
    reference = session(path, REFERENCE_THREADS).run(None, feeds)
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    network, image = torch_module(ROW).cuda(), torch.from_numpy(feeds["image"]).cuda()

    def outputs() -> list[Array]:
        return [x.cpu().numpy() for x in network(image)]

    instance = perfgate_engine.compile(path, target="cuda").load(feeds)
    ours = Contender.of(instance)
    eager = Contender(lambda: network(image), torch.cuda.synchronize, outputs)
    assert case.entry.tolerance.l2
    return instance, {ROW: ours, EAGER: eager}, ours.error(reference) / case.entry.tolerance.l2


def measure(rounds: int) -> bool:
    instance, both, error = contenders()
    ms, plan = race(both, rounds), instance.plan
    print(f"{ROW}: {ms[ROW]:.2f} ms in {len(plan.steps)} steps; {EAGER}: {ms[EAGER]:.2f} ms")
    met = [
        meets(f"{ROW}, rate over {EAGER}", ms[EAGER] / ms[ROW], least=RATE_OVER_EAGER),
        meets(f"{ROW}, host steps", plan.host_steps, most=0),
        meets(f"{ROW}, error over its limit", error, most=1),
    ]
    return all(met)
