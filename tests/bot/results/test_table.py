"""results.csv, as MIGraphX's bot writes it and as spreadsheets save it."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfgate.errors import UsageError
from perfgate.results.reading import read_results
from perfgate.results.table import read_table
from tests.fuzzing import mangled, seeded

PLAIN = "résumé,64,1234.5\nno,1,0.125\n1.10,8,\n"
EXPECTED = [("résumé", 64, (1234.5,)), ("no", 1, (0.125,)), ("1.10", 8, ())]
SPELLINGS = {
    "plain": PLAIN.encode(),
    "mark and CRLF": PLAIN.replace("\n", "  \r\n").encode("utf-8-sig"),
    "UTF-16 and tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "decimal commas": "résumé;64;1.234,5\nno;1;0,125\n1.10;8;\n".encode(),
    "quotes": '"résumé", "64","1,234.50"\nno,1.0,1.25E-01 ms\n\n,,\n1.10,8,N/A'.encode(),
    "title and heading": f"Nightly, 3 May\n\nModel,Batch size,Time (ms)\n{PLAIN}# end".encode(),
    "units and a total": f"```\nname,batch,time\n,,ms\n{PLAIN}Total,73,1234.625\n```".encode(),
    "other order": "sep=;\n;ms;Test;batch\n;1234.5;résumé;64\n;0.125;no;1\n;;1.10;8".encode(),
}


@pytest.mark.parametrize("data", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_rows(tmp_path, data):
    (tmp_path / "results.csv").write_bytes(data)

    cases = read_results(tmp_path / "results.csv").cases

    times = [tuple(each.latencies_ms[0] for each in case.head.observations) for case in cases]
    assert [(c.model, c.batch, t) for c, t in zip(cases, times, strict=True)] == EXPECTED


def test_all_mistakes_come_at_once_with_their_lines():
    with pytest.raises(UsageError) as raised:
        read_table("a;1;1,234\nb;many;2\nc;1;fast\nd;1;2\nd;1.024;3\ne;1;2;5", "r.csv")

    assert [line.split(";")[0] for line in raised.value.message.splitlines()] == [
        "r.csv:1: the time '1,234' can be read in two ways",
        "r.csv:2: cannot use the batch 'many'",
        "r.csv:3: cannot use the time 'fast'",
        "r.csv:5: cannot use the batch '1.024'",
        "r.csv:6: this row has 4 values",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "model,batch,Time (s)\na,4,0.002",
        "model,batch,latency_us\na,4,2000",
        "model,batch,Time in microseconds\na,4,2000",
        "model,batch,time/s\na,4,0.002",
        "model,batch,time\n,,[us]\na,4,2000",
        "model,batch,time_us\n-,,us\na,4,2000",
        "modelName,batchSize,avgLatencyNs\na,4,2e6",
        "model,batch,Throughput (images/s)\na,4,2000",
        "model,batch,QPS\na,4,500",
        "model,batch,fps,latency\na,4,7,2",
        "model,batch,compile_time,latency_ms\na,4,5000,2",
        "timestamp,model,runtime,batch,latency_ms\n1735460000,a,1.23,4,2",
        "model_size,test_date,name,batch,ms\n7,today,a,4,2",
        "# model,batch,time_s\na,4,0.002",
        "Nightly\na,4,2000 us",
        "a;4;2,000\nb;1;0,5",
    ],
)
def test_the_time_comes_from_the_right_column_in_its_own_unit(text):
    assert read_table(text, "r.csv").times_ms["a", 4] == [pytest.approx(2)]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("model,batch,throughput\na,1,5000", "none of 'model', 'batch', 'throughput' is clearly"),
        ("model,batch,compile_time_ms\na,1,5", "is clearly a run's time or rate"),
        ("model,batch,time (min)\na,1,5", "is clearly a run's time or rate"),
        ("model,batch,score\na,1,5", "is clearly a run's time or rate"),
        ("model,batch,time,latency_ms\na,1,9,5", "could be 'time' or 'latency_ms'"),
        ("Modell;Stapel;Durchsatz\na;1;5", "1: this is neither a heading nor a row"),
        ("a;1;1.520\nb;1;980", "1: the time '1.520' can be read in two ways; write 1520 or 1.5200"),
        ("a\t1\t1.520", "can be read in two ways"),
        ("a;64;12,5\nb;1.024;1.520,75", "2: cannot use the batch '1.024'"),
        ("a,N/A,FAILED\nb,1,6", "1: cannot use the batch 'N/A'"),
        ("model,batch,precision,ms\na,1,fp32,5\na,1,fp16,3", "3: line 2 has this model and batch"),
    ],
)
def test_a_doubt_is_named(text, doubt):
    with pytest.raises(UsageError, match=doubt):
        read_table(text, "r.csv")


@pytest.mark.parametrize("text", ["a,1,5\n" * 10_001, "a,1,5\n" + "# later\n" * 30_000], ids="12")
def test_a_table_is_never_cut_short_in_silence(text):
    with pytest.raises(UsageError, match="over the limit of 10,000 cases"):
        read_table(text, "r.csv")


def test_a_failure_in_another_column_outweighs_the_time():
    assert read_table("model,batch,ms,status\na,1,5,FAILED", "r.csv").times_ms == {("a", 1): [None]}


def test_a_legacy_encoding_is_refused_rather_than_guessed(tmp_path):
    (tmp_path / "r.csv").write_bytes(PLAIN.encode("cp1252"))

    with pytest.raises(UsageError, match="save it as CSV UTF-8"):
        read_results(tmp_path / "r.csv")


@seeded(150)
@given(st.lists(st.sampled_from([*',;\t"\n\r#.-e 01', "batch", "ms", "name", "sep=", "²"])))
def test_any_text_gives_rows_or_a_refusal(pieces):
    try:
        rows = read_table("".join(pieces), "r.csv").times_ms
    except UsageError as error:
        assert error.message.startswith("r.csv")
    else:
        assert rows and all(model and batch > 0 for model, batch in rows)


@seeded(100)
@given(st.sampled_from(list(SPELLINGS.values())).flatmap(mangled))
def test_a_mangled_file_gives_cases_or_a_refusal(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(data)
    with suppress(UsageError):
        cases = read_results(path).cases
        assert len({case.id for case in cases}) == len(cases) > 0
