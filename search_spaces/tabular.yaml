# Networks for tables, with embeddings of numbers and categories
model: tabular
params:
  numeric_scaling: [robust, standard]
  numeric_embedding: [piecewise_linear, periodic, none]
  bins: {low: 4, high: 48, log: true, when: {numeric_embedding: [piecewise_linear]}}
  frequency_scale: {low: 0.05, high: 2, log: true, when: {numeric_embedding: [periodic]}}
  category_embedding_size: [0, 4, 8, 16]
  target_transform: [none, log]
  depth: {low: 0, high: 4}
  width: {low: 32, high: 512, log: true, when: &hidden {depth: [1, 2, 3, 4]}}
  activation: {choices: [relu, silu, tanh, sigmoid], when: *hidden}
  keep_prob: {low: 0.5, high: 1, when: *hidden}
  linear_skip: {choices: [true, false], when: *hidden}
  linear_init:
    - {choices: [true, false], when: {linear_skip: [true]}}
    - {value: true, when: {depth: [0]}}
  members: {choices: [1, 4, 8], when: *hidden}
  input_keep_prob: {low: 0.7, high: 1}
  l1_penalty: {low: 1e-4, high: 0.1, log: true}
  loss: [cross_entropy, mse]
  optimizer: [adamw, momentum]
  learning_rate:
    - {low: 5e-4, high: 5e-2, log: true, when: {optimizer: [adamw]}}
    - {low: 2e-3, high: 0.2, log: true, when: {optimizer: [momentum]}}
  beta_2: {value: 0.95, when: {optimizer: [adamw]}}
  weight_decay:
    - {low: 1e-2, high: 2, log: true, when: {optimizer: [adamw]}}
    - {low: 1e-4, high: 1e-1, log: true, when: {optimizer: [momentum]}}
  lr_schedule: [one_cycle, cosine]
  batch_size: [64, 128, 256, 512, 1024]
# They differ in what they assume about a table, so that their ensemble suits most tables. Each gets
# a batch_size for the number of rows, and keeps `log` only if the target is skewed.
start:
  - &deep
    bins: 16
    depth: 3
    width: 128
    keep_prob: 0.97
    l1_penalty: 0.001
    optimizer: adamw
    learning_rate: 0.005
    weight_decay: 0.1
  - &linear
    numeric_scaling: standard
    numeric_embedding: none
    depth: 0
    l1_penalty: 0.015
    optimizer: adamw
    learning_rate: 0.003
    weight_decay: 0.1
  - numeric_embedding: periodic
    frequency_scale: 0.25
    target_transform: log
    depth: 2
    width: 128
    keep_prob: 0.9
    l1_penalty: 0.015
    optimizer: adamw
    learning_rate: 0.01
    weight_decay: 0.1
  - <<: *deep
    bins: 24
    target_transform: log
    width: 64
    keep_prob: 1
    l1_penalty: 0.005
    learning_rate: 0.012
    weight_decay: 0.4
  - <<: *linear
    numeric_scaling: robust
    numeric_embedding: piecewise_linear
    bins: 8
    target_transform: log
    l1_penalty: 0.01
  - {<<: *deep, bins: 8, depth: 2, keep_prob: 0.75, l1_penalty: 0.015, learning_rate: 0.01}
  - {<<: *deep, depth: 2, width: 256, keep_prob: 1, linear_init: true, learning_rate: 0.003}
