"""The `pretrain` and `finetune` commands, their recipes, and the training loop that they share."""
