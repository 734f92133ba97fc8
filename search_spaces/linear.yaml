# Softmax regression, or linear regression
extends: mlp # loss, optimizer, decay and batch size
model: linear
params:
  adversarial: null
start:
  - {optimizer: adamw, learning_rate: 0.01, weight_decay: 0.02, batch_size: 128}
  - {optimizer: momentum, learning_rate: 0.1, weight_decay: 1e-4, batch_size: 128}
