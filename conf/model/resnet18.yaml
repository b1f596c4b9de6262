defaults: [base]
backbone: resnet18.a1_in1k
