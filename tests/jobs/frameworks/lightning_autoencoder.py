"""Lightning trains an autoencoder, whose class is named after both of its halves."""

import lightning
import torch
from torch import nn


class AutoEncoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(768, 4096, bias=False), nn.ReLU(), nn.Linear(4096, 64, bias=False))
        self.decoder = nn.Sequential(nn.Linear(64, 1024, bias=False), nn.ReLU(), nn.Linear(1024, 768, bias=False))

    def training_step(self, batch, _):
        return nn.functional.mse_loss(self.decoder(self.encoder(batch)), batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(AutoEncoder(), torch.utils.data.DataLoader(torch.rand(3072, 768), batch_size=1024))
