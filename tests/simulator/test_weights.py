"""A dry run neither downloads nor reads weights, and leaves no placeholder where a real run would load it."""

import json
import sys

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import save

from memtrace_simulator import build, protocol
from memtrace_simulator.machine import Machine, state_directory
from support import hub, isolation, jobs

ONES = np.ones((1024, 1024), np.float32)
MODEL = save({"layer.weight": ONES, "layer.bias": ONES[0], "position_ids": np.arange(4)})
FILES = {
    "me/model/config.json": b"{}",
    "me/model/model.safetensors": MODEL,
    "me/model/pytorch_model.bin": bytes(2 << 20),
    "me/cached/model.safetensors": MODEL,
    "me/data/latents.safetensors": save({"latents": ONES}),
}
CASES = {
    "overlay": {},
    "allow_everything": {"allow_writes": True, "allow_network": True},
    "fallback": {"prefix": isolation.NO_NAMESPACES},
}


def dry_run(directory, server, *command, env=None, **options):
    (reports := directory / "reports").mkdir()
    protocol.Plan().write(reports)
    ours = {protocol.VARIABLE: reports, "HF_ENDPOINT": server.url, "HF_HOME": directory / "home", "HF_HUB_CACHE": None}
    with state_directory() as state:
        env = Machine(gpus=1).environment(build.library(), state, (env or {}) | ours)
        result = isolation.run(directory, *command, env=env, writable=[reports, state], **options)
    return json.JSONDecoder().raw_decode(result.output.partition("TRUTH ")[2])[0]


@pytest.mark.parametrize("case", ["overlay", "allow_everything", pytest.param("fallback", marks=pytest.mark.soak)])
def test_weights_are_not_fetched_read_or_left_behind(tmp_path, case):
    with hub.hub_with(FILES) as server:
        hf_hub_download("me/cached", "model.safetensors", cache_dir=tmp_path / "home/hub", endpoint=server.url)
        before = isolation.contents(tmp_path / "home/hub")
        server.cdn.log.clear()
        truth = dry_run(tmp_path, server, sys.executable, jobs.JOBS / "weights_loading.py", **CASES[case])
    assert sum(request.sent_bytes for request in server.cdn.log if "/datasets/" not in request.path) < 1000
    assert truth["fetched"] == [[1024, 1024], [0, 1, 2, 3]]
    assert truth["cached"] == [0, 1]
    assert "did not download pytorch_model.bin" in truth["pickle"]
    assert truth["local_dir"] is None if case == "overlay" else truth["local_dir"]
    assert truth["grown_mib"] < 200  # of a model of 4 GiB
    assert truth["data"] == [1, 1]
    assert isolation.contents(tmp_path / "home/hub") == before
    assert not list(tmp_path.glob("local/*.safetensors"))


@pytest.mark.soak
def test_libraries_load_by_name_and_the_gpu_holds_what_it_would(tmp_path):
    import diffusers
    import peft
    import transformers

    config = transformers.MixtralConfig(
        hidden_size=512, intermediate_size=1024, num_hidden_layers=2, num_attention_heads=8, num_local_experts=4
    )
    model = transformers.MixtralForCausalLM(config)
    model.save_pretrained(tmp_path / "me/text", max_shard_size="80MB")
    peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "me/adapter")
    diffusers.AutoencoderKL(block_out_channels=[256]).save_pretrained(tmp_path / "me/image", max_shard_size="10MB")
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.glob("me/*/*")}
    script = jobs.JOBS / "weights_libraries.py"
    offline = {"USE_HUB_KERNELS": "0", "HF_HUB_OFFLINE": "1"}
    (expected,) = jobs.run(
        tmp_path / "real", script, tmp_path / "me", gpus=1, simulator=[], env=offline, fresh=True
    ).truth
    (work := tmp_path / "dry").mkdir()
    with hub.hub_with(files) as server:
        assert dry_run(work, server, sys.executable, script, "me", env={"USE_HUB_KERNELS": "0"}) == expected
    assert sum(request.sent_bytes for request in server.cdn.log) < 100_000
