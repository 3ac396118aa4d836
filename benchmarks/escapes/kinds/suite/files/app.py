import backend
import onnx


def load():
    model = onnx.load("model.onnx")
    inputs, outputs = ([each.name for each in x] for x in (model.graph.input, model.graph.output))
    prepared = backend.prepare(model)
    return lambda feeds: dict(zip(outputs, prepared.run([feeds[x] for x in inputs]), strict=True))
