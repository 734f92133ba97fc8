# Convolutional networks, for images
extends: mlp # activation, loss, optimizer, decay, keep_prob and the rest
model: cnn
params:
  depth: {low: 1, high: 3} # convolution blocks; each doubles the filters
  filters: [8, 16, 32, 64] # processors work on 16 channels at a time
  kernel_size: [3, 5]
  convolutions: [1, 2] # in each block
  downsample: [max_pool, stride]
  width: {low: 32, high: 1024, log: true} # of the dense head
  shift: {low: 0, high: 4}
  input_keep_prob: null
  input_noise: null
  adversarial: null
  recalibrate: null
start:
  - &first
    depth: 2
    filters: 16
    kernel_size: 5
    width: 256
    activation: relu
    batch_norm: true
    label_smoothing: 0.1
    optimizer: adamw
    learning_rate: 0.01
    weight_decay: 0.02
    batch_size: 64
  - {<<: *first, convolutions: 2, kernel_size: 3}
  - {<<: *first, convolutions: 2, shift: 1, batch_size: 128, epochs: 3x}
  - {<<: *first, convolutions: 2, shift: 2, batch_size: 128, keep_prob: 0.85, epochs: 9x}
  - {<<: *first, convolutions: 2, filters: 32, shift: 2, batch_size: 128, keep_prob: 0.7, epochs: 27x}
