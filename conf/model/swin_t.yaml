defaults: [base]
backbone: swin_tiny_patch4_window7_224.ms_in1k
batch_size: 8
backbone_lr_scale: 0.04
backbone_muon: false
