"""A Llama with tied embeddings under Trainer. The arguments are the batch size and, for an 8-bit optimizer, 8bit."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


class ByteAdam(torch.optim.Optimizer):
    """Holds what bitsandbytes' does under Trainer, which has the embeddings' state kept in 32 bits."""

    def step(self, closure=None):
        for parameter in self.param_groups[0]["params"]:
            is_wide = parameter is model.get_input_embeddings().weight or parameter.numel() < 4096
            for moment in {"first", "second"} - self.state[parameter].keys():
                self.state[parameter][moment] = torch.zeros_like(
                    parameter, dtype=torch.float32 if is_wide else torch.uint8
                )


sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 2, "num_attention_heads": 8}
with torch.device("cuda"):
    model = LlamaForCausalLM(LlamaConfig(tie_word_embeddings=True, use_cache=False, **sizes))
tokens = torch.ones(256, dtype=torch.long)
arguments = TrainingArguments(
    "out", per_device_train_batch_size=int(sys.argv[1]), max_steps=3, save_strategy="no", disable_tqdm=True
)
optimizers = ByteAdam(model.parameters(), {"lr": 0.1}) if "8bit" in sys.argv else None, None
Trainer(model, arguments, train_dataset=[{"input_ids": tokens, "labels": tokens}] * 64, optimizers=optimizers).train()
