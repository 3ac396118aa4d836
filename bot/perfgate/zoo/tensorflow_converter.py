"""A program that converts with tf2onnx: FORMAT PATH OUTPUT. It runs where perfgate is absent."""

import sys
from pathlib import Path

_WITHOUT_RESULTS = ("Assert", "Const", "NoOp", "Placeholder")


def _graph_ends(path: str) -> list[str]:
    """A frozen graph names no interface: its placeholders go in, and what nothing reads is out."""
    import tensorflow as tf

    definition = tf.compat.v1.GraphDef.FromString(Path(path).read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    operations = graph.get_operations()
    inputs = [each.outputs[0].name for each in operations if each.type == "Placeholder"]
    outputs = [
        tensor.name
        for each in operations
        if each.type not in _WITHOUT_RESULTS and not any(t.consumers() for t in each.outputs)
        for tensor in each.outputs
    ]
    return ["--inputs", ",".join(inputs), "--outputs", ",".join(outputs)]


def main(kind: str, path: str, output: str) -> None:
    try:
        from tf2onnx import convert
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}; install tensorflow and tf2onnx for the entry's `python`")
    ends = _graph_ends(path) if kind == "graphdef" else []
    sys.argv = ["tf2onnx", f"--{kind}", path, *ends, "--output", output]
    convert.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
