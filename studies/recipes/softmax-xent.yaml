# Softmax regression from a zero start, on cross-entropy. The tutorial applies softmax twice by
# mistake, which damps its gradients; with the correct loss, this rate is too high to settle.
model: linear
params:
  weight_init: zeros
  loss: cross_entropy
  optimizer: sgd
  learning_rate: 0.5
  lr_schedule: constant
  batch_size: 10
  epochs: 20
