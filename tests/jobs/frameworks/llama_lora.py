"""Trainer tunes LoRA adapters that PEFT has put on a small Llama."""

import json
import tempfile

import torch
from peft import LoraConfig, TaskType, get_peft_model
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=8, num_attention_heads=16)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model = get_peft_model(model, LoraConfig(task_type=TaskType.CAUSAL_LM, r=8))
dataset = [{"input_ids": row, "labels": row} for row in torch.randint(config.vocab_size, (12, 512))]

with tempfile.TemporaryDirectory() as output_dir:
    settings = TrainingArguments(
        output_dir, per_device_train_batch_size=4, max_steps=3, save_strategy="no", report_to="none", disable_tqdm=True
    )
    Trainer(model=model, args=settings, train_dataset=dataset).train()
adapters = sum(parameter.nbytes for parameter in model.parameters() if parameter.requires_grad)
print("TRUTH", json.dumps({"scenario": "llama_lora:0", "adapter_bytes": adapters}))
