"""Correct jobs whose memory rises for a while, or comes and goes in ways that resemble a fault."""

import collections
import copy
import random
import sys

import torch
from scenarios import batch, mlp, run_scenario, trainer, update
from torch import nn
from torch.utils.checkpoint import checkpoint


def train(model, optimizer, device, steps, rows=64):
    for _ in range(steps):
        update(optimizer, model(batch(device, rows)).square().mean())


def deep_model_only_built(device):
    return {"layers": len(mlp(device, 64, depth=300))}


def deep_model_one_pass(device):
    mlp(device, 64, depth=200)(batch(device, 256, 64)).sum().backward()


def dataset_then_training(device):
    data = [batch(device, 8) for _ in range(1500)]
    model, optimizer = trainer(device)
    for inputs in data[:12]:
        update(optimizer, model(inputs).square().mean())


@torch.no_grad()
def dataset_then_inference(device):
    model = mlp(device)
    data = [batch(device, 8) for _ in range(3000)]
    for inputs in data[:3]:
        model(inputs)


def dataset_from_torch_load(device):
    torch.save({"inputs": batch(device, 5000), "more": [batch(device, 300) for _ in range(8)]}, "data.pt")
    data = torch.load("data.pt")
    model, optimizer = trainer(device)
    for inputs in data["inputs"].split(500):
        update(optimizer, model(inputs).square().mean())


def replay_buffer(device):
    model, optimizer = trainer(device)
    replay = collections.deque(maxlen=50)
    for _ in range(60):
        replay.append(batch(device, 64))
        update(optimizer, model(random.choice(replay)).square().mean())


def cache_of_random_keys(device):
    model, optimizer = trainer(device)
    cache = {}
    for key in torch.randint(40, (90,)).tolist():
        if key not in cache:
            cache[key] = batch(device, 64)
        update(optimizer, model(cache[key]).square().mean())


@torch.no_grad()
def cache_in_serving(device):
    model, recent = mlp(device), collections.deque(maxlen=70)
    for _ in range(100):
        recent.append(model(batch(device, 64)))


def varying_lengths(device):
    model, optimizer = trainer(device)
    for rows in torch.randint(16, 1024, (40,)).tolist():
        inputs = batch(device, rows)
        output = model(inputs)
        update(optimizer, output.square().mean())


def growing_lengths(device):
    model, optimizer = trainer(device)
    for step in range(1, 30):
        pieces = [batch(device, 64) for _ in range(step)]
        inputs = torch.cat(pieces)
        output = model(inputs)
        update(optimizer, output.square().mean())


@torch.no_grad()
def growing_lengths_in_serving(device):
    model = mlp(device)
    for step in range(1, 40):
        inputs = batch(device, 48 * step)
        output = model(inputs)
    return {"rows": len(output)}


def periodic_evaluation(device):
    model, optimizer = trainer(device)
    for _ in range(5):
        train(model, optimizer, device, 6)
        with torch.no_grad():
            predictions = [model(batch(device, 128)) for _ in range(25)]
        best = copy.deepcopy(model.state_dict())
    return {"kept": len(predictions) + len(best)}


def final_predictions(device):
    model, optimizer = trainer(device)
    train(model, optimizer, device, 10)
    with torch.no_grad():
        return {"kept": len([model(batch(device, 16)) for _ in range(150)])}


@torch.no_grad()
def predictions_joined_at_the_end(device):
    model = mlp(device)
    return {"rows": len(torch.cat([model(batch(device, 64)) for _ in range(60)]))}


def outputs_kept_for_an_epoch(device):
    model, optimizer = trainer(device)
    for steps in (25, 25, 4):
        outputs = []
        for _ in range(steps):
            output = model(batch(device, 128))
            update(optimizer, output.square().mean())
            outputs.append(output.detach())


def accumulation_and_checkpointing(device):
    model, optimizer = trainer(device)
    for step in range(12):
        for _ in range(4):
            hidden = checkpoint(model[:4], batch(device).requires_grad_(), use_reentrant=step % 2 == 0)
            checkpoint(model[4:], hidden, use_reentrant=False).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def layers_unfrozen_one_by_one(device):
    model, optimizer = trainer(device, depth=11)
    model.requires_grad_(False)
    for layer in reversed(model[::2]):
        layer.requires_grad_(True)
        train(model, optimizer, device, 2)


def adversarial(device):
    (generator, for_generator), (critic, for_critic) = trainer(device), trainer(device)
    for step in range(20):
        fake = generator(batch(device, 512)).detach()
        mixed = fake.clone().requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        update(for_critic, critic(fake).mean() - critic(batch(device, 512)).mean() + slope.square().mean())
        if step % 3 == 0:
            update(for_generator, -critic(generator(batch(device, 512))).mean())


def unrolled_recurrence(device):
    cell, state = nn.Linear(256, 256).to(device), batch(device, 32)
    for _ in range(400):
        state = cell(state).tanh()
    state.sum().backward()


class Attention(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.project, self.past, self.fused = nn.Linear(256, 768), None, fused

    def forward(self, hidden):
        query, key, value = self.project(hidden).chunk(3, -1)
        if self.past:
            key = torch.cat([self.past[0], key], 1)
            value = torch.cat([self.past[1], value], 1)
        self.past = key, value
        if self.fused:
            return nn.functional.scaled_dot_product_attention(query[:, None], key[:, None], value[:, None])[:, 0]
        return (query @ key.mT).softmax(-1) @ value


@torch.no_grad()
def generation(device, fused):
    model = nn.Sequential(Attention(fused), Attention(fused)).to(device)
    tokens = [torch.zeros(32, 4, 256, device=device)]
    for _ in range(80):
        tokens.append(model(tokens[-1])[:, -1:])


def new_streams(device):
    layer, inputs = nn.Linear(8, 8).to(device), batch(device, 8, 8)
    for _ in range(24):
        with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
            layer(inputs)
    del layer, inputs
    return {"left": torch.cuda.memory_allocated()}


def new_streams_in_training(device):
    model, optimizer = trainer(device)
    for _ in range(20):
        with torch.cuda.stream(torch.cuda.Stream()):
            train(model, optimizer, device, 1)


def gpt2(device, generating):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(
        GPT2Config(n_layer=2, n_embd=128, n_head=4, vocab_size=500, bos_token_id=0, eos_token_id=0)
    ).to(device)
    if generating:
        tokens, past = torch.zeros(32, 1, dtype=torch.long, device=device), None
        with torch.no_grad():
            for _ in range(80):
                past = model.eval()(tokens, past_key_values=past).past_key_values
        return
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(14):
        tokens = torch.randint(500, (4, 16 + 8 * step)).to(device)
        output = model(tokens, labels=tokens)
        update(optimizer, output.loss)


LOOPS = (
    deep_model_only_built, deep_model_one_pass, dataset_then_training, dataset_then_inference, dataset_from_torch_load,
    replay_buffer, cache_of_random_keys, cache_in_serving, varying_lengths, growing_lengths, growing_lengths_in_serving,
    periodic_evaluation, final_predictions, predictions_joined_at_the_end, outputs_kept_for_an_epoch,
    accumulation_and_checkpointing, layers_unfrozen_one_by_one, adversarial, unrolled_recurrence,
)  # fmt: skip
if sys.argv[1] == "cuda":
    for function in LOOPS:
        run_scenario(function.__name__, function, "cuda")
    run_scenario("generation", generation, "cuda", False)
    run_scenario("fused_generation", generation, "cuda", True)
    run_scenario("new_streams", new_streams, "cuda")
    torch._C._cuda_clearCublasWorkspaces()
    run_scenario("new_streams_in_training", new_streams_in_training, "cuda")
else:
    for function in (varying_lengths, periodic_evaluation):
        run_scenario(function.__name__, function, "cpu")
    # Its masks depend on values, which the simulator does not compute.
    run_scenario("gpt2_training", gpt2, "cpu", False)
    run_scenario("gpt2_generation", gpt2, "cpu", True)
