# The logarithm of the coins that an episode collects (Rothkopf and Dimitrakakis 2011).
total: coins
utility: log(1 + total)
parameters:
  eta: lognormal(1.5, 2)
