# @package _global_
# The protocol of the UOMT paper's section 7.1. It gives no epoch count, momentum or weight decay,
# so those are MMDetection's usual ones for cuts at epochs 16 and 22.
model: {size: 320, batch_size: 2, lr: 0.001, backbone_lr_scale: 1.0}
optim: {name: sgd, weight_decay: 0.0001, milestones: [16, 22], ema: 0.0}
augment: {square: true, scale: 1.0, mosaic: 0.0, start_size: 1.0, flip: 0.5, vertical_flip: 0.0, colour: 0.0}
trainer: {max_epochs: 24}
