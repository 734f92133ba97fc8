# Fully connected networks, for tables and flattened images
model: mlp
params:
  depth: {low: 1, high: 4}
  width: {low: 32, high: 1024, log: true}
  activation: [relu, tanh, elu, gelu, sigmoid]
  batch_norm: [true, false]
  recalibrate: {value: true, when: {batch_norm: [true]}}
  keep_prob: {low: 0.5, high: 1}
  input_keep_prob: {low: 0.65, high: 1}
  input_noise: {low: 0, high: 0.4}
  adversarial: [0, 0.005, 0.01, 0.02, 0.04, 0.08] # any but 0 nearly doubles a step's time
  loss: [cross_entropy, mse]
  label_smoothing: {low: 0, high: 0.25, when: {loss: [cross_entropy]}}
  optimizer: [sgd, momentum, rmsprop, adam, adamw]
  learning_rate:
    - {low: 2e-2, high: 2, log: true, when: {optimizer: [sgd]}}
    - {low: 5e-3, high: 0.5, log: true, when: {optimizer: [momentum]}}
    - {low: 1e-4, high: 1e-2, log: true, when: {optimizer: [rmsprop]}}
    - {low: 2e-4, high: 3e-2, log: true, when: {optimizer: [adam, adamw]}}
  beta_2: {value: 0.99, when: {optimizer: [adam, adamw]}}
  weight_decay:
    - {low: 1e-5, high: 3e-3, log: true, when: {optimizer: [sgd, momentum]}}
    - {low: 1e-3, high: 1, log: true, when: {optimizer: [adamw]}}
  lr_schedule: [constant, exponential, cosine, one_cycle]
  lr_decay: {low: 0.5, high: 0.99, when: {lr_schedule: [exponential]}}
  batch_size: [32, 64, 128, 256, 512]
# `epochs` is left to the search. 3x is three times its base length, and is tried once the
# study is old enough to afford that. Longer trials are left to whichever config then leads, since the
# regularizer that helps on one data set can cost points on the next.
start:
  - &first
    depth: 2
    width: 256
    activation: relu
    batch_norm: true
    label_smoothing: 0.1
    optimizer: adamw
    learning_rate: 0.007
    weight_decay: 0.02
    batch_size: 128
  - {<<: *first, activation: gelu, input_keep_prob: 0.95}
  - {<<: *first, depth: 1, batch_norm: false, keep_prob: 0.8, input_noise: 0.1, weight_decay: 0.1}
  - {<<: *first, width: 512, input_keep_prob: 0.9, input_noise: 0.1, batch_size: 256, epochs: 3x}
  - <<: *first
    depth: 3
    width: 384
    input_keep_prob: 0.9
    adversarial: 0.02
    weight_decay: 0.05
    batch_size: 256
    epochs: 3x
