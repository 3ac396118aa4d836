"""No command's output takes the place of a file of the user's."""

from pathlib import Path

import pytest

from tests.e2e.project import scripted

GOLDEN = Path(__file__).parents[2] / "golden"
ON_CPU = ("--target", "cpu", "--out", "notes")
COMPARE = ("compare", "t.csv", "t.csv", "--out", "notes")


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("report.md", "## ✅ Done\n", ("check", *ON_CPU)),
        ("report.json", '{"version": 1, "total": 3}', ("check", *ON_CPU)),
        ("report.md", "draft", ("sweep", *ON_CPU)),
        ("report.md", "draft", ("baseline", "refresh", *ON_CPU)),
        ("report.md", "draft", ("calibrate", *ON_CPU)),
        ("report.md", "draft", ("bisect", "--good", "HEAD", *ON_CPU)),
        ("report.md", "draft", COMPARE),
        ("trace.json", '{"traceEvents": []}', ("bench", "m", "--profile", *ON_CPU)),
        ("rates.csv", "id,model\n", ("export", "--csv", "notes/rates.csv")),
        ("junit.xml", '<testsuites name="pytest">', ("export", "--junit", "notes/junit.xml")),
    ],
)
def test_a_file_of_the_users_is_refused_before_any_work(folder, name, content, command):
    folder.zoo(scripted("m", 1))
    folder.write("t.csv", "m,1,1")
    folder.perfgate(*COMPARE[:3])
    own = folder.write(f"notes/{name}", content)

    outcome = folder.perfgate(*command)

    assert outcome.code == 2 and f"notes/{name} is not perfgate's" in outcome.stderr
    assert list(own.parent.iterdir()) == [own] and own.read_text() == content


def test_perfgates_own_files_are_replaced_beside_the_users(folder):
    folder.write("t.csv", "m,1,1")
    folder.write("notes/todo.md", "draft")
    folder.write("notes/report.json", (GOLDEN / "formats/report-v1.json").read_bytes())
    folder.write("notes/report.md", (GOLDEN / "reports/red.md").read_bytes())

    codes = [folder.perfgate(*each).code for each in [COMPARE, ("export", "notes")] * 2]

    assert codes == [0] * 4
    assert "OK to merge" in (folder.root / "notes/report.md").read_text()
