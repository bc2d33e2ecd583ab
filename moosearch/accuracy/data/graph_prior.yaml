# The summed penalties of microsoft/resnet-50, from `moosearch profile` on two crops of one photograph at
# 224 x 224: of all its matrices at each width, and of all its fused groups' outputs at 8 bits.
weights: {int8: 5.7, int4: 430}
activations: 4.3
note: >-
  Accuracy is a prior, not a measurement: the share of its outputs' variance that ResNet-50 loses to plain
  rounding, spread evenly over this network's layers. Real layers differ a thousandfold; `moosearch profile`
  measures them.
