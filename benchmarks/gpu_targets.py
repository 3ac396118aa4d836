"""Every target of the engine on a GPU, on one card in one run, with each result checked."""

import argparse
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import compile_time, decode_rates, detection_rates, narrow_rates
from benchmarks.timing import ROUNDS

ATTENTION, GRU, BENCH, COMPILE = "attention", "gru", "bench", "compile"
ROWS = (*narrow_rates.ROWS, *decode_rates.ROWS, ATTENTION, GRU, detection_rates.ROW, BENCH, COMPILE)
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

    met = []
    if narrow := [row for row in rows if row in narrow_rates.ROWS]:
        met.append(narrow_rates.measure(narrow, QUICK_ROUNDS if arguments.quick else ROUNDS))
    if ATTENTION in rows:
        from benchmarks import attention_rates

        met.append(attention_rates.report(QUICK_ROUNDS if arguments.quick else ROUNDS))
    for row in filter(decode_rates.ROWS.__contains__, rows):
        rounds = QUICK_ROUNDS if arguments.quick else ROUNDS
        met.append(decode_rates.measure(row, rounds, arguments.layers))
    if GRU in rows:
        from benchmarks import recurrent_rates

        met.append(recurrent_rates.report(QUICK_ROUNDS if arguments.quick else ROUNDS))
    if detection_rates.ROW in rows:
        met.append(detection_rates.measure(QUICK_ROUNDS if arguments.quick else ROUNDS))
    if BENCH in rows:
        # Its peers import torch, which would cost each of the other rows' processes seconds.
        from benchmarks import gpu_rates

        with tempfile.TemporaryDirectory() as results:
            met.append(gpu_rates.report(arguments.cases, Path(results), not arguments.quick))
    if COMPILE in rows:
        met.append(compile_time.report(arguments.cases))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
