# Hyperbolic discounting (Mazur 1987) of `amount` after `delay`. k is for one unit of the delay.
utility: amount / typical(amount) / (1 + k * delay)
parameters:
  k: lognormal(-log(typical(delay)), 3)
  eta: lognormal(1.5, 2)
