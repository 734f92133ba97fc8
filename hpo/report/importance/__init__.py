"""Parameter importance: a Bayesian regression of the trials' ranks on their parameters."""
