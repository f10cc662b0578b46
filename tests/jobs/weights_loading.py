"""Builds and loads models as a dry run's job would, and says what that cost. huggingface_hub is imported first."""

import json
import os
import resource

from huggingface_hub import hf_hub_download, snapshot_download  # isort: skip

import torch
from safetensors.torch import load_file


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def error_of(function):
    try:
        function()
    except (RuntimeError, PermissionError) as error:
        return str(error)
    return None


start = peak_mib()
folder = snapshot_download("me/model")
fetched, cached = load_file(f"{folder}/model.safetensors"), load_file(hf_hub_download("me/cached", "model.safetensors"))
truth = {
    "fetched": [list(fetched["layer.weight"].shape), fetched["position_ids"].tolist()],
    "cached": [cached["layer.weight"].max().item(), cached["layer.bias"].max().item()],
    "pickle": error_of(lambda: torch.load(f"{folder}/pytorch_model.bin")),
    "local_dir": error_of(lambda: hf_hub_download("me/model", "model.safetensors", local_dir="local")),
}

model = torch.nn.Sequential(*(torch.nn.Linear(16384, 16384) for _ in range(4)))
torch.nn.init.trunc_normal_(model[0].weight)
model[1].weight.data.normal_()
model.load_state_dict(
    torch.hub.load_state_dict_from_url(os.environ["HF_ENDPOINT"] + "/me/model/resolve/main/pytorch_model.bin")
)
model.to(torch.bfloat16).load_state_dict(model.state_dict())
torch.stack([model[0].weight, model[1].weight.t().contiguous()]).float()
truth["grown_mib"] = peak_mib() - start

data = load_file(hf_hub_download("me/data", "latents.safetensors", repo_type="dataset"))["latents"]
random = torch.randn(1 << 20)
truth["data"] = [torch.cat([data, data]).double().mean().item(), round(random.half().clone().std().item(), 1)]
print("TRUTH", json.dumps(truth))
