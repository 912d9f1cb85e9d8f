"""The peer of `pretrain` and `finetune`: `transformers.Trainer` with the same model, rows and recipe.

It writes `metrics.jsonl` in prelingual's format, so that the same code times both sides.
"""

import argparse
import json
import time
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from datasets import Dataset, load_dataset
lazy from peft import LNTuningConfig, get_peft_model

from prelingual.allocator import keep_freed_memory, restart_tuned
from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.tasks import open_task
from prelingual.datasets_scripts.tasks.base import class_names
from prelingual.modeling.architectures import language_model_for, objective_of
from prelingual.modeling.introspection import dropout_settings, head_names, is_norm
from prelingual.training.engine.step import new_optimizers
from prelingual.training.recipes.presets import PRESETS


class Clock(transformers.TrainerCallback):
    """Logs the elapsed time and the number of tokens trained on so far, not counting padding."""

    def __init__(self, out, every):
        self.file, self.every = (out / "metrics.jsonl").open("w", buffering=1), every
        self.tokens, self.started = 0, time.monotonic()

    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step % self.every == 0:
            line = {"step": state.global_step, "tokens": int(self.tokens)}  # int() waits for the GPU
            print(json.dumps({**line, "seconds": time.monotonic() - self.started}), file=self.file)


class CountingTrainer(transformers.Trainer):
    def training_step(self, model, inputs, *args, **kwargs):
        self.clock.tokens += inputs["attention_mask"].sum()
        return super().training_step(model, inputs, *args, **kwargs)


class Together(torch.optim.Optimizer):
    """Several optimisers as the single one that `Trainer` takes."""

    def __init__(self, optimizers):
        super().__init__([group for each in optimizers for group in each.param_groups], {})
        self.optimizers = optimizers

    def step(self, closure=None):
        for optimizer in self.optimizers:
            optimizer.step()


def muon(model, recipe, args):
    """`Trainer` has no Muon, so it gets ours, or else torch's."""
    adamw, ours = new_optimizers(model, recipe, SimpleNamespace(precision=args.precision, flash=False))
    stock = torch.optim.Muon(
        ours.param_groups[0]["params"], recipe.lr, recipe.weight_decay, adjust_lr_fn="match_rms_adamw"
    )
    return Together([adamw, stock if args.torch_muon else ours])


def pretraining(args, tokenizer, recipe):
    rows = load_dataset(args.corpus, split="train")
    first, last = tokenizer.bos_token_id, tokenizer.eos_token_id
    rows = rows.map(lambda row: {"input_ids": [first, *row["input_ids"], last]}, keep_in_memory=True)
    config = transformers.AutoConfig.from_pretrained(args.model, use_cache=False)
    collator = transformers.DataCollatorForLanguageModeling(
        tokenizer, mlm=not objective_of(config).causal, mlm_probability=recipe.mask_rate, pad_to_multiple_of=args.pad_to
    )
    return language_model_for(config).from_pretrained(args.model, config=config), rows, collator


def finetuning(args, tokenizer, recipe):
    task = open_task(TaskConfig(task=args.task, data=args.data))
    examples = task.load("train").at_most(args.steps * args.batch_size)
    encoded = tokenizer(*map(list, zip(*examples.texts, strict=True)), truncation=True, max_length=128)
    rows = Dataset.from_dict({**encoded, "label": examples.labels.astype(int if class_names(task) else float)})
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    config = transformers.AutoConfig.from_pretrained(args.model, num_labels=len(class_names(task)) or 1)
    config.update({**dropout_settings(config, recipe.dropout, recipe.head_dropout), "use_cache": False})
    config.pad_token_id = tokenizer.pad_token_id
    model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model, config=config)
    if args.mode == "layernorm":
        norms = [name for name, module in model.named_modules() if is_norm(module)]
        tuning = LNTuningConfig(task_type="SEQ_CLS", target_modules=norms, modules_to_save=head_names(model))
        model = get_peft_model(model, tuning)
    return model, rows, transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=args.pad_to)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "preset", "precision", "task", "mode"):
        parser.add_argument(f"--{name}")
    for name in ("steps", "batch-size", "log-every", "pad-to"):
        parser.add_argument(f"--{name}", type=int)
    for name in ("data", "out"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("compile", "tune-allocator", "torch-muon"):
        parser.add_argument(f"--{name}", action="store_true")
    args = parser.parse_args()

    if args.tune_allocator:
        restart_tuned()
        keep_freed_memory()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    gpu = torch.cuda.is_available()
    recipe = PRESETS[args.preset].pretraining if args.corpus else PRESETS[args.preset].finetuning
    model, rows, collator = (pretraining if args.corpus else finetuning)(args, tokenizer, recipe)
    settings = transformers.TrainingArguments(
        args.out,
        max_steps=args.steps,
        per_device_train_batch_size=args.batch_size,
        learning_rate=recipe.lr,
        weight_decay=recipe.weight_decay,
        optim="adamw_torch_fused",
        bf16=args.precision == "bf16",
        use_cpu=not gpu,
        torch_compile=args.compile,
        dataloader_num_workers=8 if gpu else 0,
        dataloader_persistent_workers=gpu,
        dataloader_drop_last=True,
        logging_nan_inf_filter=False,  # the filter would wait for the GPU at every step
        save_strategy="no",
        disable_tqdm=True,
    )
    args.out.mkdir(exist_ok=True)
    clock = Clock(args.out, args.log_every)
    optimizer = muon(model.to(settings.device), recipe, args) if recipe.optimizer == "muon" else None
    trainer = CountingTrainer(model, settings, collator, rows, callbacks=[clock], optimizers=(optimizer, None))
    trainer.clock = clock
    trainer.train()


if __name__ == "__main__":
    main()
