import torch
import truth
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=1000, bos_token_id=0, eos_token_id=0))
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(1000, (8, 64))
for _ in range(3):
    optimizer.zero_grad()
    loss = model(tokens, labels=tokens).loss  # forward
    loss.backward()
    optimizer.step()
truth.tell(
    modules=[name for name, _ in model.named_modules()],
    parameter_bytes=sum(parameter.nbytes for parameter in model.parameters()),
)
