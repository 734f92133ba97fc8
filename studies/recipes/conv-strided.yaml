# Two small strided convolutions, and a wide dense layer with dropout.
model: cnn
params:
  filters: 16-16
  kernel_size: 3
  downsample: stride
  width: 1024
  activation: elu
  keep_prob: 0.5
  weight_init: normal
  weight_scale: 0.01
  bias_init: normal
  bias_scale: 0.01
  optimizer: adam
  learning_rate: 0.001
  lr_schedule: constant
  batch_size: 100
  epochs: 5
