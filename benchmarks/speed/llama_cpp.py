"""The bundled writer in llama.cpp: Q8_0 weights, and a server on loopback that draws a round's drafts together."""

import atexit
import json
import secrets
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import gguf
import requests

from benchmarks.speed.contest import Entry
from benchmarks.speed.posts import CHECKED_TOKENS, entry
from benchmarks.speed.pytorch.writer import SAMPLING, merged_writer, prompt
from captionzoo.data_pipeline.workers import usable_cores
from captionzoo.inference.chat import DRAFTS
from captionzoo.posts.brief import Brief
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.prompts import restore_links
from captionzoo.posts.writers import SHORT_POST

Q8_0 = gguf.GGMLQuantizationType.Q8_0
SETTINGS = f"--parallel {DRAFTS} --ctx-size {256 * DRAFTS} --cache-ram 0 --flash-attn off --offline --no-webui"


def convert(path: Path) -> None:
    tokenizer, model = merged_writer()
    config, file = model.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    file.add_layer_norm_rms_eps(config.rms_norm_eps)

    tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    special = tokenizer.added_tokens_decoder
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(tokens)
    file.add_token_types([gguf.TokenType["CONTROL" if index in special else "NORMAL"] for index in range(len(tokens))])
    file.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        array, renamed = weight.numpy(), names.get_name(name, try_suffixes=(".weight",))
        if "q_proj" in name or "k_proj" in name:  # its rotation pairs neighbours, where transformers' pairs halves
            array = array.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(array.shape)
        if array.ndim == 1:
            file.add_tensor(renamed, array)
        else:
            file.add_tensor(renamed, gguf.quantize(array, Q8_0), raw_dtype=Q8_0)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


class Server:
    def __init__(self, model: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port, key = probe.getsockname()[1], secrets.token_hex()
        options = f"--host 127.0.0.1 --port {port} --api-key {key} --threads {usable_cores()} {SETTINGS}".split()
        self.process = subprocess.Popen(["llama-server", "--model", model, "--log-disable", *options])
        atexit.register(self.process.terminate)
        self.url, self.session = f"http://127.0.0.1:{port}", requests.Session()
        self.session.headers["Authorization"], self.session.trust_env = f"Bearer {key}", False
        while self.process.poll() is None:
            with suppress(requests.ConnectionError):
                if self.session.get(f"{self.url}/health").ok:
                    return
            time.sleep(0.05)
        raise SystemExit(f"llama-server did not start with {SETTINGS}.")

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        samplers = {"samplers": ["top_k", "temperature", "top_p"], **SAMPLING}
        found = self._complete(brief, n_cmpl=count, n_predict=SHORT_POST, seed=seed * count, **samplers)
        return restore_links([each["content"] for each in found], brief)

    def likeliest_start(self, brief: Brief) -> str:
        return self._complete(brief, n_predict=CHECKED_TOKENS, temperature=0)["content"]

    def _complete(self, brief: Brief, **options: Any) -> Any:
        response = self.session.post(f"{self.url}/completion", json={"prompt": prompt(brief), **options})
        response.raise_for_status()
        return response.json()


def posts(model: Path) -> Entry:
    """The memory that a contest reports is this client's, not the server's."""
    server = Server(model)
    return entry(PostMaker(writer=server), server.likeliest_start, None)
