"""trainers.py NAME: a small model under a framework, which would train for a long time."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 4, "num_attention_heads": 8}
    return LlamaForCausalLM(LlamaConfig(vocab_size=8000, use_cache=False, **sizes))


def trainer(**options):
    from transformers import Trainer, TrainingArguments

    samples = [{"input_ids": torch.arange(256), "labels": torch.arange(256)}] * 4096
    arguments = TrainingArguments("out", per_device_train_batch_size=4, bf16=True, report_to="none", **options)
    Trainer(llama(), arguments, train_dataset=samples).train()


def trainer_fsdp():
    trainer(fsdp=True, fsdp_config={"transformer_layer_cls_to_wrap": ["LlamaDecoderLayer"]})


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(gradient_accumulation_steps=2), llama()
    loader = DataLoader(torch.randint(8000, (4096, 256)), batch_size=4, shuffle=True)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
    for tokens in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(input_ids=tokens, labels=tokens).loss)
            optimizer.step()
            optimizer.zero_grad()


def lightning():
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.Flatten(), nn.Linear(28800, 10))

        def training_step(self, batch, _):
            loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
            self.log("loss", loss, prog_bar=True)
            return loss

        def validation_step(self, batch, _):
            self.log("accuracy", (self.layers(batch[0]).argmax(1) == batch[1]).float().mean())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    loader = DataLoader(TensorDataset(torch.randn(2048, 3, 32, 32), torch.randint(10, (2048,))), 32, num_workers=2)
    lightning.Trainer(max_epochs=100, precision="16-mixed").fit(Classifier(), loader, loader)


globals()[sys.argv[1]]()
