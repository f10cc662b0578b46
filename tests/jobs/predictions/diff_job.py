"""Stable Diffusion 1.5's UNet step and a VAE decode, with random weights."""

import argparse

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel

p = argparse.ArgumentParser()
p.add_argument("--batch", type=int, default=2)
p.add_argument("--res", type=int, default=512)
p.add_argument("--ckpt", action="store_true")
p.add_argument("--fused", action="store_true")
p.add_argument("--decode", type=int, default=4, help="validation images decoded by the VAE after training")
p.add_argument("--eight-bit", action="store_true")
p.add_argument("--slicing", action="store_true")
a = p.parse_args()
with torch.device("cuda"):  # Stable Diffusion 1.5, as in diffusers' train_text_to_image.py
    unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
        sample_size=512,
    )
vae.requires_grad_(False).to(torch.bfloat16)
if a.ckpt:
    unet.enable_gradient_checkpointing()
unet.train()
sched = DDPMScheduler()
opt = torch.optim.AdamW(unet.parameters(), lr=1e-5, fused=a.fused or None)
if a.eight_bit:  # the memory of an ideal 8-bit Adam: two bytes of state for each parameter, no temporaries

    class Adam8(torch.optim.Optimizer):
        def step(self):
            for q in self.param_groups[0]["params"]:
                if not self.state[q]:
                    self.state[q].update(
                        m=torch.zeros_like(q, dtype=torch.uint8), v=torch.zeros_like(q, dtype=torch.uint8)
                    )

    opt = Adam8(unet.parameters(), {})
if a.slicing:
    vae.enable_slicing()
for _ in range(3):
    pixels = torch.randn(a.batch, 3, a.res, a.res).to("cuda", torch.bfloat16)
    text = torch.randn(a.batch, 77, 768).to("cuda")
    latents = vae.encode(pixels).latent_dist.sample() * 0.18215
    noise = torch.randn_like(latents)
    t = torch.randint(0, 1000, (a.batch,), device="cuda")
    noisy = sched.add_noise(latents, noise, t)
    with torch.autocast("cuda", torch.bfloat16):
        pred = unet(noisy, t, text, return_dict=False)[0]
    loss = F.mse_loss(pred.float(), noise.float())
    loss.backward()
    opt.step()
    opt.zero_grad()
if a.decode:
    with torch.no_grad():
        images = vae.decode(
            torch.randn(a.decode, 4, a.res // 8, a.res // 8, device="cuda", dtype=torch.bfloat16)
        ).sample
