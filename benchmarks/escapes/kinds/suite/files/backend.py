"""ONNX Runtime, held to a fixed pace, so that a change of a few percent shows on a busy machine."""

import time

import onnxruntime

SECONDS = 0.03
OVERHEAD = 0.0


class Prepared:
    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.names = [each.name for each in self.session.get_inputs()]

    def run(self, inputs):
        end = time.monotonic() + SECONDS * (1 + OVERHEAD)
        outputs = self.session.run(None, dict(zip(self.names, inputs, strict=True)))
        time.sleep(max(end - time.monotonic(), 0))
        return outputs


def prepare(model, device="CPU"):
    return Prepared(model)
