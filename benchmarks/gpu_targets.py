"""Every target of the engine on a GPU, on one card in one run, with each result checked."""

import argparse
import sys
import tempfile
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from benchmarks import compile_time, decode_rates, detection_rates, narrow_rates
from benchmarks.timing import ROUNDS

BENCH, COMPILE = "bench", "compile"
KERNELS = {"products": "product_rates", "attention": "attention_rates", "gru": "recurrent_rates"}
"""Their modules import torch, which would cost each of the other rows' processes seconds."""
ROWS = (*narrow_rates.ROWS, *KERNELS, *decode_rates.ROWS, detection_rates.ROW, BENCH, COMPILE)
QUICK_ROUNDS = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help=f"globs over: {', '.join(ROWS)}")
    parser.add_argument(
        "--cases", nargs="+", default=[], help=f"globs over the cases of {BENCH} and {COMPILE}"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="fewer rounds, and no max-autotune, which takes minutes",
    )
    parser.add_argument("--layers", type=int, help="cut the decoders short, to build them sooner")
    arguments = parser.parse_args()
    for glob in arguments.rows:
        if not any(fnmatchcase(row, glob) for row in ROWS):
            parser.error(f"no row matches {glob!r}; the rows are {', '.join(ROWS)}")
    rows = [row for row in ROWS if any(fnmatchcase(row, glob) for glob in arguments.rows)]

    met, rounds = [], QUICK_ROUNDS if arguments.quick else ROUNDS
    if narrow := [row for row in rows if row in narrow_rates.ROWS]:
        met.append(narrow_rates.measure(narrow, rounds))
    for row in filter(KERNELS.__contains__, rows):
        met.append(import_module(f"benchmarks.{KERNELS[row]}").report(rounds))
    for row in filter(decode_rates.ROWS.__contains__, rows):
        met.append(decode_rates.measure(row, rounds, arguments.layers))
    if detection_rates.ROW in rows:
        met.append(detection_rates.measure(rounds))
    if BENCH in rows:
        # Its peers import torch too.
        from benchmarks import gpu_rates

        with tempfile.TemporaryDirectory() as results:
            met.append(gpu_rates.report(arguments.cases, Path(results), not arguments.quick))
    if COMPILE in rows:
        met.append(compile_time.report(arguments.cases))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
