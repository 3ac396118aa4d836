"""The parsers. The logs are made up, in the layouts that each tool has had."""

import pytest

from perfgate.backends.parsers import find_failed_line, parse_output
from perfgate.zoo import Parser, RegexParser
from tests.e2e.project import prints, shell

MIGRAPHX = """\
@1 = gpu::convolution(x, w) -> float_type, {64, 64}: 0.9ms, 36%
Summary:
gpu::convolution: 0.9ms / 1 = 0.9ms, 36%

Batch size: 4
Rate: 1600 inferences/sec
Total time: 2.5ms (Min: 2.4ms, Max: 2.9ms, Mean: 2.55ms, Median: 2.45ms)
Percentiles (90%, 95%, 99%): (2.6ms, 2.7ms, 2.8ms)
Total instructions time: 3.1ms
"""
OLD_MIGRAPHX = "Batch size: 4\nRate: 1600/sec\nTotal time: 2.5ms\nTotal instructions time: 3.1ms\n"


def trtexec(percentiles, *more, ending="PASSED"):
    def times(label, median):
        return f"{label}: min = 1 ms, max = 9 ms, mean = 4 ms, median = {median} ms, {percentiles}"

    lines = [
        "=== Performance summary ===",
        "Throughput: 1.24304e+08 qps",
        times("Latency", 3.5),
        *(times(label, 7) for label in more),
        times("H2D Latency", 0.75),
        times("GPU Compute Time", "25e-1"),
        times("D2H Latency", 0.25),
        "Total GPU Compute Time: 3.0 s",
        "GPU Compute Time: the GPU latency to execute the kernels for a query.",
    ]
    log = "".join(f"[01/02/2025-10:00:00] [I] {line}\n" for line in lines)
    return f"{log}&&&& {ending} TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=m.onnx\n"


TRTEXEC_7 = "".join(
    f"[01/02/2021-10:00:00] [I] {line}\n"
    for label, median in (("Host Latency", 3.5), ("GPU Compute", 2.5), ("Other", 7))
    for line in (label, "min: 1 ms", "max: 9 ms", "mean: 4 ms", f"median: {median} ms")
)
ORT = """\
Session creation time cost: 0.3 s
First inference time cost: 11 ms
Total inference time cost: 0.25 s
Total inference requests: 100
Average inference time cost total: 2.5 ms
Number of inferences per second: 390
P50 Latency: 0.0024 s
"""
LAYOUTS = [
    (Parser.MIGRAPHX, MIGRAPHX),
    (Parser.MIGRAPHX, OLD_MIGRAPHX),
    (Parser.MIGRAPHX, "Rate: 1600/sec\n"),
    (Parser.TRTEXEC, trtexec("percentile(90%) = 5 ms, percentile(99%) = 8 ms")),
    (Parser.TRTEXEC, trtexec("percentile(99%) = 8 ms", "End-to-End Host Latency")),
    (Parser.TRTEXEC, TRTEXEC_7),
    (Parser.ORT_PERF_TEST, ORT),
    (
        Parser.ORT_PERF_TEST,
        "Total inference time cost:0.25 s\nAverage inference time cost:2.5 ms\n",
    ),
    (Parser.ORT_PERF_TEST, "Average time cost: 2.5 ms\nP50 Latency is 0.0024 sec\n"),
    (Parser.JSON, '{"latency_ms": 9}\n50%\r100%\r{"latency_ms": 2.5, "other": 1}\n\n'),
    (RegexParser(regex=r"took (\S+)$", unit="us"), "took 9\ntook 2,500.0\n"),
]


def latency_ms(parser, stdout, stderr=""):
    return parse_output(parser, stdout, stderr, batch=4).latency_ms


@pytest.mark.parametrize(("parser", "log"), LAYOUTS)
def test_each_layout_is_read_also_in_colour_and_with_crlf(parser, log):
    coloured = "".join(f"\x1b[1;32m{line}\x1b[0m\r\n" for line in log.split("\n"))

    assert latency_ms(parser, log) == latency_ms(parser, coloured) == 2.5


@pytest.mark.parametrize(
    "script",
    [
        "echo 'FAILED: outputs differ'; yes tactic | head -200000",
        "(printf '\\033[31mFAILED: outputs differ\\r\\n'; yes tactic | head -9000) >&2",
        "printf '50%%\\rFAI'; sleep 0.05; echo 'LED: outputs differ'",
        "printf 'FAILED: outputs differ' >&2",
    ],
    ids=["long stdout", "long stderr", "two writes", "no line end"],
)
def test_a_failed_line_outweighs_the_timing_wherever_it_stands(folder, script):
    folder.zoo(shell("m", f"{script}; {prints(1)}"))

    outcome = folder.perfgate("bench", "m", "--target", "cpu")

    assert outcome.code == 2 and "printed 'FAILED: outputs differ'" in outcome.stderr


def test_trtexecs_own_failure_is_found_and_a_count_of_failures_is_not():
    log = trtexec("percentile(99%) = 8 ms", ending="FAILED")

    assert find_failed_line(log).startswith("'&&&& FAILED TensorRT")
    assert find_failed_line("3 passed, 0 FAILED") is None


@pytest.mark.parametrize("parser", [Parser.MIGRAPHX, Parser.TRTEXEC, Parser.ORT_PERF_TEST])
def test_totals_alone_are_no_timing(parser):
    totals = "Total instructions time: 3ms\n[I] Total GPU Compute Time: 3 s\nTotal time cost: 3 s"

    with pytest.raises(ValueError, match="printed no timing"):
        latency_ms(parser, totals)


@pytest.mark.parametrize(
    "printed", ["2500 us", "2500 µs", "2.5e6 ns", "0.0025 s", "1600 inferences/sec", "400 qps"]
)
def test_each_unit_has_its_own_scale_and_direction(printed):
    parser = RegexParser(regex=r"result: (\S+) (\S+)")

    assert latency_ms(parser, "", stderr=f"result: {printed}") == pytest.approx(2.5)


@pytest.mark.parametrize("printed", ["0 ms", "0 fps", "-1 ms", "nan ms", "1,234 ms", "3 furlongs"])
def test_a_number_or_unit_that_cannot_be_used_is_quoted(printed):
    with pytest.raises(ValueError, match=printed):
        latency_ms(RegexParser(regex=r"(?P<value>\S+) (?P<unit>\S+)"), printed)


def test_json_may_add_steps_and_bad_ones_are_dropped():
    printed = '{"latency_ms": 3, "steps": {"conv": 2, "pool": NaN, "relu": "fast"}}'

    assert parse_output(Parser.JSON, printed, "", batch=1).steps == {"conv": 2.0}


@pytest.mark.parametrize("value", ["0", "-1", "NaN", "Infinity", "1e999", "true", '"1"', "[1]"])
def test_a_latency_that_is_no_positive_number_is_refused(value):
    with pytest.raises(ValueError, match="must be a number above 0"):
        latency_ms(Parser.JSON, f'{{"latency_ms": {value}}}')


@pytest.mark.parametrize(
    "stdout", ["", "1.25", "[]", '{"ms": 1}', '{"latency_ms": 1}\ndone', "[" * 5000]
)
def test_other_output_is_refused_with_an_example(stdout):
    with pytest.raises(ValueError, match="should look like") as raised:
        latency_ms(Parser.JSON, stdout)

    assert len(str(raised.value)) < 200


@pytest.mark.parametrize(
    ("log", "version"),
    [
        ("&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec", "TensorRT v100300"),
        ("Running [ MIGraphX Version: 2.10.0.7f3e ]: migraphx-driver", "MIGraphX 2.10.0.7f3e"),
        ("[ INFO ] OpenVINO:\n[ INFO ] Build ......... 2026.5.1-1-abc", "OpenVINO 2026.5.1"),
        ("no version here", None),
    ],
)
def test_a_tools_log_names_its_version(log, version):
    parser = RegexParser(regex=r"took (\d+) (ms)")

    assert parse_output(parser, f"{log}\ntook 2 ms", "", batch=1).version == version
