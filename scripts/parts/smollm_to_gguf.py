"""Writes SmolLM2-135M-Instruct as an 8-bit GGUF file. Its publisher has only safetensors."""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def read_tensors(path):
    """A safetensors file is a length, a JSON index, and the data, which here is all BF16."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            halves = numpy.frombuffer(data[start + first : start + last], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def interleave(matrix, heads):
    """llama.cpp rotates neighbouring rows, where Transformers rotates the halves of a head."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    writer.add_chat_template(settings["chat_template"])


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in read_tensors(folder / "model.safetensors"):
        if "q_proj" in name:
            tensor = interleave(tensor, config["num_attention_heads"])
        elif "k_proj" in name:
            tensor = interleave(tensor, config["num_key_value_heads"])
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(renamed, tensor)
        else:
            writer.add_tensor(renamed, gguf.quantize(tensor, EIGHT_BITS), raw_dtype=EIGHT_BITS)


def main(target):
    wanted = ["config.json", "tokenizer*.json", "model.safetensors"]
    folder = Path(snapshot_download(MODEL, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
