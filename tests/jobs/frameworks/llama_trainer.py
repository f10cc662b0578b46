"""Trainer runs six steps on a Llama-shaped model: 1.1B parameters, 22 layers, bf16, 1,024 tokens a row."""

import argparse
import tempfile

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--steps", type=int, default=6)
parser.add_argument("--length", type=int, default=1024)
parser.add_argument("--checkpointing", action="store_true")
args = parser.parse_args()

config = LlamaConfig(
    vocab_size=32000,
    hidden_size=2048,
    intermediate_size=5632,
    num_hidden_layers=22,
    num_attention_heads=32,
    num_key_value_heads=4,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

tokens = torch.randint(config.vocab_size, (args.batch * args.steps, args.length))
dataset = [{"input_ids": row, "labels": row} for row in tokens]

with tempfile.TemporaryDirectory() as output_dir:
    settings = TrainingArguments(
        output_dir,
        per_device_train_batch_size=args.batch,
        max_steps=args.steps,
        bf16=True,
        activation_checkpointing=args.checkpointing,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model=model, args=settings, train_dataset=dataset)
    trainer.train()
print(f"peak {torch.cuda.max_memory_allocated() / 2**30:.2f} GiB")
