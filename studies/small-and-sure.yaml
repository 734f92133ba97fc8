# The best MNIST network under 100,000 parameters, chosen over several seeds and then refitted.
study: small-and-sure
space: mlp
time: 2m
max_parameters: 100000
confirm: 3
refit: true
