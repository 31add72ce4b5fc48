# Exponential discounting of `amount` after `delay`. k is for one unit of the delay.
extends: hyperbolic
utility: amount / typical(amount) * exp(-k * delay)
