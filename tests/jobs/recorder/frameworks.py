"""Five steps under Transformers' Trainer, then four under Lightning."""

import lightning
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(8, 123)

    def training_step(self, batch, index):
        return self.head(batch).sum()  # lightning's step

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=0))
examples = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 16
arguments = TrainingArguments("out", max_steps=5, use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True)
Trainer(model, arguments, train_dataset=examples).train()  # trainer

quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
lightning.Trainer(max_steps=4, accelerator="cpu", **quiet).fit(
    Regression(), torch.utils.data.DataLoader(torch.ones(9, 8))
)
