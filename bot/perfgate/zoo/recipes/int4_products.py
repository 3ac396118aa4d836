"""Products by seeded weights of 4 bits, as ONNX Runtime's MatMulNBits holds them."""

from onnx import helper

from perfgate.zoo.recipes.streaming_builder import NIBBLE_STD, StreamingBuilder

_DOMAIN = "com.microsoft"
_SCALE_JITTER = 0.1


def int4_product(graph: StreamingBuilder, x: str, inputs: int, outputs: int, block: int) -> str:
    """Its result is as large as its input."""
    if all(opset.domain != _DOMAIN for opset in graph.model.opset_import):
        graph.model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    scale, blocks = inputs**-0.5 / NIBBLE_STD, inputs // block
    packed = graph.nibbles(outputs, blocks, block // 2)
    scales = graph.weight(outputs, blocks, std=scale * _SCALE_JITTER, mean=scale)
    sizes = {"K": inputs, "N": outputs, "bits": 4, "block_size": block}
    return graph.op("MatMulNBits", x, packed, scales, domain=_DOMAIN, **sizes)
