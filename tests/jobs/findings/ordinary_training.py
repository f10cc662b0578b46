"""Common models, with and without autocast and checkpointing, in a tidy loop and in two that are as common."""

import itertools

import torch
import transformers
from scenarios import run_scenario

LLAMA = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16, "num_key_value_heads": 4}
MODELS = {
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=6, **LLAMA)),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)),
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(num_hidden_layers=6)),
    "resnet": lambda: transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000)),
}


def train(name, autocast, checkpointing, loop):
    with torch.device("cuda"):
        model, tokens = MODELS[name]().train(), torch.zeros(8, 512, dtype=torch.long)
        batch = {"input_ids": tokens, "labels": tokens}
        if name == "resnet":
            batch = {"pixel_values": torch.randn(32, 3, 224, 224), "labels": tokens[0, :32]}
    if checkpointing:
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(6):
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            outputs = model(**batch)
        loss = outputs.loss
        if loop != "outputs":
            del outputs
        if loop == "late":
            optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if loop != "late":
            optimizer.zero_grad()


for options in itertools.product(MODELS, (False, True), (False, True), ("tidy", "outputs", "late")):
    if options[0] != "resnet" or not options[2]:  # which has no checkpointing
        run_scenario("_".join(map(str, options)), train, *options)
