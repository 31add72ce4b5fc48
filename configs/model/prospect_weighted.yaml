# With the probability weighting of Tversky and Kahneman (1992). Below 1, `weighting` overweights small chances.
extends: prospect
utility: >
  p ** weighting / (p ** weighting + (1 - p) ** weighting) ** (1 / weighting)
  * ((gain / typical(gain, loss)) ** rho - aversion * (abs(loss) / typical(gain, loss)) ** rho)
parameters:
  weighting: lognormal(0, 0.5)
