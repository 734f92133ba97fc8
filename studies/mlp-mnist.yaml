# Run with: hpo run studies/mlp-mnist.yaml
# The keys are the flags of `hpo run`, and flags override them.
space: mlp
data: mnist
time: 30s
