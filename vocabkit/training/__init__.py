"""The training loop that `pretrain`, `finetune` and `adapt` share. Start at `trainer.Trainer`.

`metrics`, `trackers` and `schedules` do not import torch, so that planning and reporting can use them.
"""
