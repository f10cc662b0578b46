"""TRL's SFT or DPO on Qwen2.5-1.5B with random weights, and padded batches of varying length."""

import argparse
import random

import torch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

p = argparse.ArgumentParser()
p.add_argument("kind", choices=["sft", "dpo"])
p.add_argument("--batch", type=int, default=8)
p.add_argument("--accum", type=int, default=1)
p.add_argument("--steps", type=int, default=6)
p.add_argument("--max-length", type=int, default=2048)
p.add_argument("--ckpt", action="store_true")
p.add_argument("--full", action="store_true")
p.add_argument("--ref", action="store_true")
p.add_argument("--dtype", default="bfloat16")
p.add_argument("--loss")
p.add_argument("--attn", default="sdpa")
p.add_argument("--layers", type=int, default=28)
a = p.parse_args()
# TRL's chunked loss without Triton, whose shapes do not depend on values.
import trl.kernels.chunked_logprob
import trl.trainer.utils

trl.trainer.utils._use_triton = trl.kernels.chunked_logprob._use_triton = lambda *_: False
trl.trainer.utils._supports_trl_loss_kernel = lambda *_, **__: False
# Qwen2.5-1.5B
cfg = Qwen2Config(
    vocab_size=151936,
    hidden_size=1536,
    intermediate_size=8960,
    num_hidden_layers=a.layers,
    num_attention_heads=12,
    num_key_value_heads=2,
    tie_word_embeddings=True,
    pad_token_id=0,
    eos_token_id=1,
    bos_token_id=None,
)
t = Tokenizer(models.WordLevel({"<pad>": 0, "<eos>": 1, "<unk>": 2, "a": 3, "b": 4}, unk_token="<unk>"))
t.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tok = PreTrainedTokenizerFast(tokenizer_object=t, pad_token="<pad>", eos_token="<eos>", unk_token="<unk>")


def build():
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(cfg, dtype=getattr(torch, a.dtype), attn_implementation=a.attn)


model = build()
r = random.Random(0)
lens = [min(2000, int(r.lognormvariate(5.8, 0.7)) + 20) for _ in range(48)]  # chat-like, long-tailed
common = {
    "output_dir": "out",
    "per_device_train_batch_size": a.batch,
    "gradient_accumulation_steps": a.accum,
    "max_steps": a.steps,
    "max_length": a.max_length,
    "gradient_checkpointing": a.ckpt,
    "bf16": True,
    "report_to": "none",
    "save_strategy": "no",
    "logging_steps": 1000,
    "disable_tqdm": True,
}
peft = None if a.full else LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
if a.kind == "sft":
    from trl import SFTConfig, SFTTrainer

    data = Dataset.from_list([{"text": "a " * n} for n in lens])
    if a.loss:
        common["loss_type"] = a.loss
    trainer = SFTTrainer(
        model=model, args=SFTConfig(**common), train_dataset=data, processing_class=tok, peft_config=peft
    )
else:
    from trl import DPOConfig, DPOTrainer

    data = Dataset.from_list([{"prompt": "a " * 30, "chosen": "b " * n, "rejected": "a " * (n // 2)} for n in lens])
    ref_model = build() if a.ref else None
    trainer = DPOTrainer(
        model=model,
        ref_model=ref_model,
        args=DPOConfig(**common),
        train_dataset=data,
        processing_class=tok,
        peft_config=peft,
    )
trainer.train()
