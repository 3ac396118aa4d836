"""Encoders, and a decoder with its sampling, from transformers."""

from typing import Any

import torch
import transformers as hf

from benchmarks.cliffs.networks import Built, built, hidden_state, ids

WORDS = 30_000


def deberta() -> Built:
    config = hf.DebertaV2Config(
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
        num_hidden_layers=3,
        vocab_size=WORDS,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        share_att_key=True,
    )
    return built(lambda: hf.DebertaV2Model(config), ids(WORDS, 8, 384), hidden_state)


def modernbert() -> Built:
    config = hf.ModernBertConfig(num_hidden_layers=3)
    return built(lambda: hf.ModernBertModel(config), ids(WORDS, 4, 1024), hidden_state)


def t5_encoder() -> Built:
    config = hf.T5Config(num_layers=4, feed_forward_proj="gated-gelu", d_ff=1024, num_heads=6)
    return built(lambda: hf.T5EncoderModel(config), ids(WORDS, 16, 256), hidden_state)


def qwen3_sampling() -> Built:
    """Qwen3-0.6B reads a prompt, and sums the chances of the likeliest 50 next tokens."""
    config = hf.Qwen3Config(
        hidden_size=1024,
        intermediate_size=3072,
        num_attention_heads=16,
        num_key_value_heads=8,
        num_hidden_layers=2,
        tie_word_embeddings=True,
        use_cache=False,
    )

    def call(network: Any, prompt: torch.Tensor) -> tuple[Any, ...]:
        scores = network.lm_head(network.model(prompt).last_hidden_state[:, -1])
        return (scores.log_softmax(-1).topk(50).values.exp().cumsum(-1),)

    return built(lambda: hf.Qwen3ForCausalLM(config), ids(WORDS, 4, 256), call)
