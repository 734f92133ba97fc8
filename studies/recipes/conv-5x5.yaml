# Two 5x5 convolutions with max-pooling, and a wide dense layer with dropout.
model: cnn
params:
  filters: 32-64
  kernel_size: 5
  downsample: max_pool
  width: 1024
  activation: relu
  keep_prob: 0.5
  weight_init: truncated_normal
  weight_scale: 0.1
  bias_init: constant
  bias_scale: 0.1
  optimizer: adam
  learning_rate: 0.0001
  lr_schedule: constant
  batch_size: 50
  epochs: 18.1818 # 20,000 steps
