# yaml-language-server: $schema=docs/models.schema.json
# docs/zoo.md explains the keys and the suites.
version: 1
default_suite: quick
defaults:
  threshold: 3%

models:
  # Built in seconds, without torch or a download.
  - {name: resnet50-opset9, source: "recipe:resnet50-opset9", suites: [quick, pr, nightly]}
  - {name: squeezenet, source: "recipe:squeezenet", suites: [quick, pr, nightly]}
  - {name: shufflenet, source: "recipe:shufflenet", suites: [quick, pr, nightly]}
  - {name: lstm, source: "recipe:lstm", suites: [quick, pr, nightly]}
  - name: small-encoder
    source: recipe:small-encoder
    suites: [quick, pr, nightly]
    inputs: &padded
      attention_mask: {padding: right}

  # These two are listed once for each precision, because only fp16 is in the bench suite.
  - &resnet50
    name: resnet50
    source: recipe:resnet50
    batch: [1, 64]
    suites: [pr, nightly]
  - {<<: *resnet50, precision: fp16, suites: [pr, nightly, bench]}
  - &bert-base
    name: bert-base
    source: recipe:bert-base
    batch: [1, 64]
    suites: [pr, nightly]
    inputs: *padded
  - {<<: *bert-base, precision: fp16, suites: [pr, nightly, bench]}

  # The rest of the models on which the engine is compared with torch.compile.
  - &bench
    name: resnext50
    source: recipe:resnext50
    batch: [1, 64]
    precision: fp16
    suites: [nightly, bench]
  - {<<: *bench, name: densenet121, source: "recipe:densenet121"}
  - &gated
    <<: *bench
    name: inception-v3
    source: recipe:inception-v3
    suites: [pr, nightly, bench]
  - {<<: *gated, name: mobilenet-v2, source: "recipe:mobilenet-v2"}
  - {<<: *gated, name: vit-base, source: "recipe:vit-base"}
  - {<<: *gated, name: distilgpt2, source: "recipe:distilgpt2"}

  # Vision.
  - &nightly
    name: inception-v4
    source: recipe:inception-v4
    batch: 8
    precision: fp16
    suites: nightly
  - {<<: *nightly, name: dpn92, source: "recipe:dpn92"}
  - {<<: *nightly, name: nasnet, source: "recipe:nasnet", batch: 4}
  - {<<: *nightly, name: unet, source: "recipe:unet", batch: 4, precision: [tf32, fp16]}
  - <<: *nightly
    name: yolo
    source: recipe:yolo
    batch: [1, 8]
    outputs: {predictions: {compare: channels}}
  - name: mask-rcnn
    source: recipe:mask-rcnn
    suites: nightly
    outputs: {detections: {compare: boxes}}
    # One rounding of the image moves ONNX Runtime's own boxes by 5e-5 to 1.1e-4.
    tolerance: {l2: 5.0e-4}
  - name: resnet50-int8
    source: recipe:resnet50-int8
    batch: 8
    precision: [fp32, fp16]
    suites: nightly

  # Language and speech.
  - {<<: *nightly, name: bert-large, source: "recipe:bert-large", inputs: *padded}
  - <<: *nightly
    name: bert-base-int8
    source: recipe:bert-base-int8
    inputs: *padded
    # One rounding of the embeddings moves ONNX Runtime's own outputs by 0.03, and 0.055 at worst.
    tolerance: {l2: 0.05, worst: 0.1}
  - <<: *nightly
    name: bert-base-fp8
    source: recipe:bert-base-fp8
    inputs: *padded
    # Here it moves them by 0.05, and 0.08 at worst.
    tolerance: {l2: 0.08, worst: 0.15}
  - <<: *nightly
    name: bert-base-dynamic-int8
    source: recipe:bert-base-dynamic-int8
    inputs: *padded
  - {<<: *nightly, name: tinyllama-prefill, source: "recipe:tinyllama-prefill", batch: 1}
  - {<<: *nightly, name: tinyllama-step, source: "recipe:tinyllama-step", batch: [1, 8]}
  - {<<: *nightly, name: tinyllama-step-int4, source: "recipe:tinyllama-step-int4", batch: 1}
  - {<<: *nightly, name: whisper-encoder, source: "recipe:whisper-encoder", batch: 1}
  - {<<: *nightly, name: whisper-decoder, source: "recipe:whisper-decoder", batch: 1}
  - {<<: *nightly, name: gru, source: "recipe:gru", batch: [1, 64]}
  - {<<: *nightly, name: lstm, source: "recipe:lstm", batch: 64}

  # Recommendation and diffusion.
  - {<<: *nightly, name: dlrm, source: "recipe:dlrm", batch: 2048, precision: [fp32, fp16]}
  - {<<: *nightly, name: dit-block, source: "recipe:dit-block", precision: [fp16, bf16]}

  # Real weights from the Hugging Face hub.
  - &minilm
    name: minilm
    source: hf://Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9/onnx/model.onnx
    sha256: 759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e
    precision: [fp32, fp16]
    batch: [1, 8]
    suites: hub
    dims: {sequence_length: 128}
    inputs: *padded
  - <<: *minilm
    name: minilm-int8
    source: hf://Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9/onnx/model_quantized.onnx
    sha256: afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1
    batch: 1
  - name: piper
    source: hf://rhasspy/piper-voices@787e2bde51f316fdd6727dbe37b765f37c766413/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx
    sha256: 6f52a751e2349abe7a76735eb09dc1875298c77ea2342ffd2fef79ff81b87f22
    suites: hub
    dims: {phonemes: 64}
    inputs:
      input_lengths: {fill: 64}
      # Noise, length and duration noise. Without the noises, the voice is repeatable.
      scales: {fill: [0, 1, 0]}
    # ONNX Runtime differs from itself by up to 6e-5, too close to the usual 1e-4.
    tolerance: {l2: 5.0e-4}

  # 13.5 GB of weights.
  - {name: llama-7b, source: "recipe:llama-7b", precision: fp16, suites: large, timeout: 1800}
  # 23.8 GB of weights.
  - {name: flux, source: "recipe:flux", precision: fp16, suites: large, timeout: 1800}
