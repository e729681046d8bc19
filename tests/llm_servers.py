"""Servers with OpenAI's protocol, on loopback: a scripted stand-in, and the real llama.cpp."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from aiohttp import web

from tests.support import wait_for

MODEL, KEY = "stand-in", "dummy-key-for-tests"
PROBE = "of the connection"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    return web.json_response(
        {
            "model": MODEL,
            "choices": [choice | {"finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 3, "completion_tokens": 5},
        }
    )


def failure(status, message="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


async def shout(prompt, body):
    return completion(prompt.upper())


class StandIn:
    """`script` is a coroutine function from the last message's text and the body to a reply."""

    def __init__(self, script=shout):
        self.script, self.bodies, self.spans = script, [], []
        self.in_flight = self.calls = 0
        self.listed, self.queries = {"id": MODEL}, set()

    @property
    def prompts(self):
        """Without the probes, by which a run checks that the server works."""
        prompts = (body["messages"][-1]["content"] for body in self.bodies)
        return [prompt for prompt in prompts if PROBE not in prompt]

    async def _complete(self, request):
        started, body = time.perf_counter(), await request.json()
        self.calls += 1
        self.queries.add(request.query_string)
        assert request.content_type == "application/json"
        if request.headers["Authorization"] != f"Bearer {KEY}":
            return failure(401, f"Incorrect API key provided: {request.headers['Authorization']}")
        if body["model"] != MODEL:
            return failure(404, f"The model `{body['model']}` does not exist.")
        self.bodies.append(body)
        self.in_flight += 1
        try:
            return await self.script(body["messages"][-1]["content"], body)
        finally:
            self.in_flight -= 1
            self.spans.append((started, time.perf_counter()))

    async def _list(self, request):
        return web.json_response({"object": "list", "data": [self.listed]})

    def __enter__(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_get("/v1/models", self._list)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        site = web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048)
        self._loop.run_until_complete(site.start())
        self.endpoint = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def write_gguf(path):
    """SmolLM2, a Llama, for llama.cpp. In float32, since its portable build is slow at float16."""
    import gguf
    import numpy as np
    from safetensors import deserialize

    from tokenkiln.remote.hub_models import fetch_from_hub

    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = fetch_from_hub("model", SMOLLM, None, files)
    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in files[:3])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokens = sorted(vocabulary := tokenizer["model"]["vocab"], key=vocabulary.get)
    added = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if t in added else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in deserialize((folder / files[3]).read_bytes()):
        bfloat16 = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        weights = (bfloat16.astype(np.uint32) << 16).view(np.float32)
        if count := heads.get(name.split(".")[-2]):  # its rotation pairs neighbours, not halves
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder, context):
    """The endpoint of SmolLM2, as `smollm2`. Without llama.cpp, the test skips."""
    program = os.environ.get("TOKENKILN_TEST_LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("no llama-server on PATH or in TOKENKILN_TEST_LLAMA_SERVER")
    write_gguf(weights := folder / "smollm2.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --alias smollm2 --api-key {KEY} --offline"
    sizes = f"--ctx-size {context} --threads 1"  # by default, four slots share it
    with (folder / "llama.log").open("w") as log:
        arguments = [program, "--model", weights, *options.split(), *sizes.split()]
        process = subprocess.Popen(arguments, stdout=log, stderr=log)

    def is_up():
        assert process.poll() is None, (folder / "llama.log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    try:
        wait_for(is_up)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()
        weights.unlink()
