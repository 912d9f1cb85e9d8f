"""The peers of `evaluate` and `probe`: stock forward passes in fp32, on batches of rows of similar length."""

import argparse
from collections import defaultdict
from itertools import batched, islice
from pathlib import Path

import torch
import transformers
from scipy.stats import spearmanr

from prelingual.datasets_scripts.config import TaskConfig
from prelingual.datasets_scripts.readers.texts import read_passages
from prelingual.datasets_scripts.tasks import open_task

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH = 32


def evaluate(args, tokenizer):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model).to(DEVICE)
    examples = open_task(TaskConfig(task=args.task, data=args.data)).load("validation")
    rows = tokenizer(*map(list, zip(*examples.texts, strict=True)), truncation=True).input_ids
    order = torch.tensor([len(row) for row in rows]).argsort()
    batches = (
        tokenizer.pad({"input_ids": [rows[i] for i in part]}, return_tensors="pt") for part in order.split(BATCH)
    )
    outputs = torch.cat([model(**batch.to(DEVICE)).logits[:, 0].cpu() for batch in batches])
    print(spearmanr(outputs, examples.labels[order]).statistic)


def pairs(args, tokenizer):
    """Score minimal pairs. Rows of one length go together, so none is padded."""
    is_masked = bool(tokenizer.mask_token)
    stock = transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM
    model = stock.from_pretrained(args.model).to(DEVICE)
    sentences = list(open_task(TaskConfig(task=args.task, data=args.data)).load("test").all_texts())
    by_length, totals = defaultdict(list), torch.zeros(len(sentences))
    for number, ids in enumerate(tokenizer(sentences).input_ids):
        if not is_masked:
            by_length[len(ids)].append((number, [tokenizer.bos_token_id, *ids[:-1]], ids))
        for at in range(1, len(ids) - 1) if is_masked else ():
            labels = [token if place == at else -100 for place, token in enumerate(ids)]
            by_length[len(ids)].append((number, [*ids[:at], tokenizer.mask_token_id, *ids[at + 1 :]], labels))
    for batch in (batch for rows in by_length.values() for batch in batched(rows, BATCH, strict=False)):
        numbers, ids, labels = (torch.tensor(column) for column in zip(*batch, strict=True))
        logits, scored = model(ids.to(DEVICE)).logits, labels >= 0
        losses = torch.nn.functional.cross_entropy(logits[scored], labels[scored].to(DEVICE), reduction="none")
        totals.index_add_(0, numbers[:, None].expand_as(labels)[scored], losses.cpu())
    print((totals[::2] < totals[1::2]).float().mean())


def probe(args, tokenizer):
    model = transformers.AutoModelForMaskedLM.from_pretrained(args.model).to(DEVICE)
    passages = (tokenizer(text, truncation=True).input_ids for text in read_passages(args.data, None))
    for ids in islice((ids for ids in passages if len(ids) >= 87), args.passages):
        centre = len(ids) // 2
        positions = torch.tensor([place for place in range(centre - 40, centre + 41) if place != centre]).repeat(2)
        rows = torch.tensor(ids).repeat(len(positions), 1)
        rows[range(len(positions)), positions] = rows[len(positions) // 2 :, centre] = tokenizer.mask_token_id
        entropies = [
            torch.special.entr(model(part.to(DEVICE)).logits[range(len(at)), at].softmax(-1)).sum(-1)
            for part, at in zip(rows.split(BATCH), positions.split(BATCH), strict=True)
        ]
        alone, with_centre = torch.cat(entropies).view(2, -1)
        print(int(positions[int((with_centre - alone).argmax())]) - centre)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["evaluate", "pairs", "probe"])
    for name, kind in {"model": str, "task": str, "data": Path, "passages": int}.items():
        parser.add_argument(f"--{name}", type=kind)
    args = parser.parse_args()
    with torch.inference_mode():
        {"evaluate": evaluate, "pairs": pairs, "probe": probe}[args.command](
            args, transformers.AutoTokenizer.from_pretrained(args.model)
        )


if __name__ == "__main__":
    main()
