"""Refactors, docs and better flags in a program."""

from benchmarks.escapes.change import harmless
from benchmarks.escapes.edits import README, ZOO, entry, move, replace
from benchmarks.escapes.kinds.program.faults import SHORT_HEADS, UNOPTIMISED
from benchmarks.escapes.kinds.program.repositories import ACTIVATIONS, PROGRAM

CHANGES = [
    harmless("readme", PROGRAM, README),
    harmless("readme-after-a-slow-build", PROGRAM, README, after=[UNOPTIMISED]),
    harmless("readme-after-a-wrong-build", PROGRAM, README, after=[SHORT_HEADS]),
    harmless("variable-renamed", PROGRAM, replace("layer.c", "largest", "peak", count=4)),
    harmless("warnings-on", PROGRAM, replace("Makefile", "-DNDEBUG", "-DNDEBUG -Wall")),
    harmless("debug-symbols", PROGRAM, replace("Makefile", "-DNDEBUG", "-DNDEBUG -g")),
    harmless(
        "dependency-raised", PROGRAM, replace(ACTIVATIONS, "activations 1.0", "activations 1.1")
    ),
    harmless("parallel-make", PROGRAM, replace(ZOO, "--silent", "--jobs=2")),
    harmless("case-renamed", PROGRAM, entry(name="bert-layer")),
    harmless(
        "file-renamed", PROGRAM, move("npz.c", "arrays.c"), replace("Makefile", "npz.o", "arrays.o")
    ),
    harmless(
        "logs-to-stderr",
        PROGRAM,
        replace("main.c", "    return 0;", '    fputs("0 FAILED\\n", stderr);\n    return 0;'),
    ),
]
