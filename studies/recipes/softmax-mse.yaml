# Softmax regression from a zero start, trained on the squared error of its probabilities.
model: linear
params:
  weight_init: zeros
  loss: mse
  optimizer: sgd
  learning_rate: 0.2
  lr_schedule: constant
  batch_size: 100
  epochs: 21
