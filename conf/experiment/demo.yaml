# @package _global_
# A first run that needs no dataset and no download.
defaults:
  - override /data: demo
model: {pretrained: false, size: 256, batch_size: 8, lr: 0.004, backbone_lr_scale: 1.0}
trainer: {max_steps: 400, max_time: "00:00:03:30", validations: 4}
