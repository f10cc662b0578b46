"""Scenes with the models of Transformers and torchvision."""

import tempfile

import torch
import transformers
import values_scenes

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}


def llama(vocabulary):
    config = transformers.LlamaConfig(vocab_size=vocabulary, pad_token_id=0, **SMALL)
    return transformers.LlamaForCausalLM(config).cuda()


def scene_generate():
    prompts = torch.tensor([[0, 0, 3, 4], [3, 4, 5, 3]]).cuda()
    sampling = {"do_sample": True, "top_p": 0.9, "repetition_penalty": 1.2}
    for vocabulary in (6, 32000):
        model = llama(vocabulary).eval()
        for options in ({}, sampling, {"num_beams": 3}, {"num_beams": 2, "do_sample": True, "early_stopping": True}):
            output = model.generate(prompts, attention_mask=prompts != 0, max_new_tokens=12, **options)
            assert output.shape == (2, 16), (vocabulary, options, output.shape)


def scene_experts():
    tokens = torch.randint(1000, (4, 64)).cuda()
    mixtral = transformers.MixtralConfig(vocab_size=1000, output_router_logits=True, **SMALL)
    qwen = transformers.Qwen3MoeConfig(vocab_size=1000, num_experts=16, moe_intermediate_size=32, **SMALL)
    for config in (mixtral, qwen):
        for choice in ({}, {"experts_implementation": "eager"}):
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, **choice).cuda()
            model.gradient_checkpointing_enable()
            model(tokens, labels=tokens).loss.backward()
            assert all(parameter.grad is not None for parameter in model.parameters())


def scene_trainer():
    rows = [{"input_ids": [5] * 32, "attention_mask": [1] * 20 + [0] * 12, "labels": [5] * 20 + [-100] * 12}] * 16
    with tempfile.TemporaryDirectory() as output:
        options = {
            "max_steps": 3,
            "logging_steps": 1,
            "fp16": True,
            "report_to": "none",
            "save_strategy": "no",
            "disable_tqdm": True,
        }
        arguments = transformers.TrainingArguments(output, include_num_input_tokens_seen="non_padding", **options)
        trainer = transformers.Trainer(llama(1000), arguments, train_dataset=rows)
        trainer.train()
    assert {int(state["step"]) for state in trainer.optimizer.state.values()} == {3}
    assert trainer.state.num_input_tokens_seen == 3 * 8 * 20
    assert trainer.state.log_history[0]["loss"] > 0 and trainer.state.log_history[0]["grad_norm"] > 0


def scene_detection():
    from torchvision.models import detection

    with torch.device("cuda"):
        model = detection.maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=5, min_size=256, max_size=256)
    images = [torch.rand(3, 256, 256).cuda() for _ in range(2)]
    boxes, masks = torch.tensor([[10.0, 20, 100, 200], [50, 50, 90, 120]]), torch.ones(2, 256, 256, dtype=torch.uint8)
    target = {"boxes": boxes.cuda(), "labels": torch.tensor([1, 3]).cuda(), "masks": masks.cuda()}
    sum(model(images, [target, target]).values()).backward()
    with torch.no_grad():
        return [len(found["boxes"]) for found in model.eval()(images)]


values_scenes.run(globals())
