# The throughput workload: two blocks from 16 filters, and a head from two buckets
model: cnn
params:
  depth: 2
  filters: 16
  width: {low: 64, high: 256, log: true}
  activation: [relu, tanh, elu, gelu]
  batch_norm: true
  keep_prob: {low: 0.6, high: 1}
  label_smoothing: {low: 0, high: 0.2}
  optimizer: adamw
  learning_rate: {low: 5e-4, high: 2e-2, log: true}
  weight_decay: {low: 1e-3, high: 0.3, log: true}
  batch_size: 128
  epochs: 5
