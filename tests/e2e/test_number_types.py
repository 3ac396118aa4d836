from tests.bot.measure.test_number_types import quantised


def test_a_quantised_row_keeps_its_id_and_says_what_it_computes_in(project):
    project.write("m.onnx", quantised("int8"))
    project.zoo({"name": "m", "source": "m.onnx"})
    project.branch()

    checked = project.check()

    assert checked.row("m")["computes_in"] == ["int8"]
    assert "| `m-b1-fp32` in int8 | 1 |" in checked.markdown
