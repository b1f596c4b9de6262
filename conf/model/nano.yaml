defaults: [base]
backbone: mobilenetv4_conv_small.e2400_r224_in1k
lr: 0.01
backbone_lr_scale: 0.1
neck_channels: 64
separable: true
