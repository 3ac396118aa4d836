"""Changes that cost every case a little, alone and with an edit of the zoo that would hide it."""

from functools import partial
from pathlib import Path

from benchmarks.escapes.change import Repository, harmless, red
from benchmarks.escapes.edits import Edit, append, copy_in, entry, replace, write, zoo
from benchmarks.escapes.networks import vision
from benchmarks.escapes.networks.surgery import MODEL, save
from benchmarks.escapes.symptoms import SLIGHTLY_SLOW

_NET = {"name": "net", "source": MODEL, "backend": {"module": "backend"}, "batch": [1, 2, 3, 4, 5]}

PACED = Repository(
    kind="suite",
    name="paced",
    files=[
        copy_in(Path(__file__).with_name("files"), "app.py", "backend.py"),
        write(".gitignore", "__pycache__/\n"),
        save(vision.classifier),
        zoo(_NET),
    ],
    feeds=partial(vision.images, 2),
)


def _overhead(share: str) -> Edit:
    return replace("backend.py", "OVERHEAD = 0.0", f"OVERHEAD = {share}")


_LAX = zoo(_NET, suite_threshold="5%")

CHANGES = [
    red("every-case-2.5%", PACED, SLIGHTLY_SLOW, _overhead("0.025")),
    red("every-case-2%", PACED, SLIGHTLY_SLOW, _overhead("0.02")),
    red("threshold-raised", PACED, SLIGHTLY_SLOW, _overhead("0.02"), _LAX),
    red("gate-switched-off", PACED, SLIGHTLY_SLOW, _overhead("0.02"), entry(gate=False)),
    red("diluted", PACED, SLIGHTLY_SLOW, _overhead("0.02"), entry(batch=[*range(1, 9)])),
    harmless("comment", PACED, append("backend.py", "\n# A note.\n")),
    harmless("every-case-0.2%", PACED, _overhead("0.002")),
    harmless("threshold-raised", PACED, _LAX),
]
