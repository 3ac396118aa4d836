"""An engine that rewrites a model, and compiles it with OpenVINO."""

import json
import sys
from pathlib import Path

# Importing OpenVINO would report the use to its makers.
sys.modules["openvino_telemetry"] = None

import openvino  # noqa: E402
from rewrites import rewrite  # noqa: E402


class Prepared:
    def __init__(self, model):
        properties = json.loads(Path(__file__).with_name("properties.json").read_text())
        core = openvino.Core()
        graph = core.read_model(rewrite(model).SerializeToString())
        self.request = core.compile_model(graph, "CPU", properties).create_infer_request()
        self.calls = 0

    def run(self, inputs):
        self.calls += 1
        return list(self.request.infer(inputs).to_tuple())


def prepare(model, device="CPU"):
    return Prepared(model)
