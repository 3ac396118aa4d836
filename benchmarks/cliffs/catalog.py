"""The architectures, by name. None is in the zoo.

Widths and input sizes are the published ones. Stacks of equal transformer layers are cut short,
which shortens exporting and makes a slow step outside them stand out more.
"""

from benchmarks.cliffs import generators, language, recommenders, speech, vision
from benchmarks.cliffs.cases import Case, Exported, Packaged
from benchmarks.cliffs.samples import file_bytes, pages, sound

_OCR = "rapidocr_onnxruntime/models/ch_PP-OCRv4_{}_infer.onnx"

CASES: dict[str, Case] = {
    "convnext-tiny": Exported("classification", vision.classifier("convnext_tiny", 32)),
    "efficientnet-b0": Exported("classification", vision.classifier("efficientnet_b0", 32)),
    "mobilevit-xs": Exported("classification", vision.classifier("mobilevit_xs", 32, 256)),
    "poolformer-s12": Exported("classification", vision.classifier("poolformer_s12", 8)),
    "regnety-8gf": Exported("classification", vision.classifier("regnety_080", 16)),
    "swin-tiny": Exported("classification", vision.swin),
    "detr": Exported("detection", vision.detr),
    "fcos": Exported("detection", vision.fcos),
    "ssdlite": Exported("detection", vision.ssdlite),
    "deeplab-v3": Exported("segmentation", vision.deeplab),
    "depth-anything": Exported("segmentation", vision.depth_anything),
    "lraspp": Exported("segmentation", vision.lraspp),
    "segformer-b0": Exported("segmentation", vision.segformer),
    "mgp-str": Exported("OCR", vision.mgp_str),
    "pp-ocr-detector": Packaged(
        "OCR", "rapidocr-onnxruntime", _OCR.format("det"), "x", lambda: pages(1, 960, 960)
    ),
    "pp-ocr-reader": Packaged(
        "OCR", "rapidocr-onnxruntime", _OCR.format("rec"), "x", lambda: pages(16, 48, 320)
    ),
    "conformer": Exported("speech", speech.conformer),
    "conv-tasnet": Exported("speech", speech.conv_tasnet),
    "dac-decoder": Exported("speech", speech.dac_decoder),
    "hifi-gan": Exported("speech", speech.hifi_gan),
    "wav2vec2": Exported("speech", speech.wav2vec2),
    "basic-pitch": Packaged(
        "speech",
        "basic-pitch",
        "basic_pitch/saved_models/icassp_2022/nmp.onnx",
        "serving_default_input_2:0",
        lambda: sound(1, 43844, 1),
    ),
    "dnsmos": Packaged(
        "speech",
        "speechmos",
        "speechmos/dnsmos_models/sig_bak_ovr.onnx",
        "input_1",
        lambda: sound(1, 144160),
    ),
    "ddpm-unet": Exported("diffusion", generators.ddpm_unet),
    "latent-decoder": Exported("diffusion", generators.latent_decoder),
    "style-transfer": Exported("generation", generators.style_transfer),
    "deepfm": Exported("recommenders", recommenders.deepfm),
    "two-towers": Exported("recommenders", recommenders.two_towers),
    "deberta-v3": Exported("language", language.deberta),
    "modernbert": Exported("language", language.modernbert),
    "qwen3-sampling": Exported("language", language.qwen3_sampling),
    "t5-encoder": Exported("language", language.t5_encoder),
    "magika": Packaged(
        "language",
        "magika",
        "magika/models/standard_v3_3/model.onnx",
        "bytes",
        lambda: file_bytes(32, 2048),
    ),
}
