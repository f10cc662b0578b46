"""Trains a small Diffusers UNet to predict noise, and then samples from it."""

import torch
from diffusers import DDPMScheduler, EulerDiscreteScheduler, UNet2DModel

blocks = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D"), "up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
model = UNet2DModel(sample_size=32, block_out_channels=(64, 128), layers_per_block=1, **blocks).cuda()
scheduler = DDPMScheduler()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(4):
    images = torch.rand(16, 3, 32, 32).cuda()
    noise = torch.randn_like(images)
    timesteps = torch.randint(scheduler.config.num_train_timesteps, (len(images),), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        predicted = model(scheduler.add_noise(images, noise, timesteps), timesteps).sample
    loss = torch.nn.functional.mse_loss(predicted.float(), noise)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item())

sampler = EulerDiscreteScheduler()
sampler.set_timesteps(3, device="cuda")
sample = torch.randn(2, 3, 32, 32, device="cuda")
with torch.no_grad():
    for timestep in sampler.timesteps:
        predicted = model(sampler.scale_model_input(sample, timestep), timestep).sample
        sample = sampler.step(predicted, timestep, sample).prev_sample
print("sampled", tuple(sample.shape))
