defaults: [base]
backbone: resnet50.a1_in1k
batch_size: 8
