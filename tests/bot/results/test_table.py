"""results.csv, as MIGraphX's bot writes it and as spreadsheets save it."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfgate.errors import UsageError
from perfgate.results import read_results
from perfgate.results.table import read_table
from tests.fuzzing import mangled, seeded

PLAIN = "résumé,64,1234.5\nno,1,0.125\n1.10,8,\n"
EXPECTED = [("résumé", 64, (1234.5,)), ("no", 1, (0.125,)), ("1.10", 8, ())]
SPELLINGS = {
    "plain": PLAIN.encode(),
    "mark and CRLF": PLAIN.replace("\n", "  \r\n").encode("utf-8-sig"),
    "UTF-16 and tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "Windows-1252 and CR": PLAIN.replace("\n", "\r").encode("cp1252"),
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
        read_table("a;1;1,234\nb;many;2\nc;1;fast\nd;1;2\nd;1;3\ne;1;2;5", "r.csv")

    assert [line.split(";")[0] for line in raised.value.message.splitlines()] == [
        "r.csv:1: the time '1,234' can be read in two ways",
        "r.csv:2: cannot use the batch 'many'",
        "r.csv:3: cannot use the time 'fast'",
        "r.csv:5: 'd' at batch 1 is already on line 4",
        "r.csv:6: this row has 4 values",
    ]


@pytest.mark.parametrize("title", ["Rate", "Time (s)", "latency_us"])
def test_a_column_in_another_unit_is_not_read_as_milliseconds(title):
    with pytest.raises(UsageError, match="cannot use the column"):
        read_table(f"model,batch,{title}\na,1,2", "r.csv")


@seeded(150)
@given(st.lists(st.sampled_from([*',;\t"\n\r#.-e 01', "batch", "ms", "name", "sep=", "²"])))
def test_any_text_gives_rows_or_a_refusal(pieces):
    try:
        rows = read_table("".join(pieces), "r.csv")
    except UsageError as error:
        assert error.message.startswith("r.csv")
    else:
        assert rows and all(row.model and row.batch > 0 for row in rows)


@seeded(100)
@given(st.sampled_from(list(SPELLINGS.values())).flatmap(mangled))
def test_a_mangled_file_gives_cases_or_a_refusal(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(data)
    with suppress(UsageError):
        cases = read_results(path).cases
        assert len({case.id for case in cases}) == len(cases) > 0
