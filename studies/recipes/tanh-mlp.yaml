# Two wide tanh layers with dropout, and a rate that falls by 5% each epoch.
model: mlp
params:
  width: 1000-500
  activation: tanh
  keep_prob: 0.7
  weight_init: truncated_normal
  weight_scale: 0.1
  bias_init: constant
  bias_scale: 0.1
  optimizer: adam
  learning_rate: 0.001
  lr_schedule: exponential
  lr_decay: 0.95
  batch_size: 100
  epochs: 51
