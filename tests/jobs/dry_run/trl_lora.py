"""TRL's SFT or DPO with LoRA and its default kernels, on a small random model: python trl_lora.py sft|dpo"""

import sys
import tempfile

from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

words = Tokenizer(models.WordLevel({"<pad>": 0, "<eos>": 1, "<unk>": 2, "a": 3, "b": 4}, unk_token="<unk>"))
words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<eos>", unk_token="<unk>")
sizes = {
    "vocab_size": 8192,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
config = Qwen2Config(**sizes, num_key_value_heads=2, pad_token_id=0, eos_token_id=1, bos_token_id=None)

lengths = [40, 200, 90, 120] * 4
if sys.argv[1] == "sft":
    Config, Trainer, rows = SFTConfig, SFTTrainer, [{"text": "a " * n} for n in lengths]
else:
    Config, Trainer = DPOConfig, DPOTrainer
    rows = [{"prompt": "a " * 30, "chosen": "b " * n, "rejected": "a " * (n // 2)} for n in lengths]

with tempfile.TemporaryDirectory() as output:
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True}
    trainer = Trainer(
        model=AutoModelForCausalLM.from_config(config, dtype="bfloat16"),
        args=Config(output, per_device_train_batch_size=4, max_steps=4, logging_steps=1, bf16=True, **quiet),
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"),
    )
    trainer.train()
print("finished step", trainer.state.global_step)
