# Prospect theory (Kahneman and Tversky 1979) for options that pay `gain` with chance p, and lose `loss` with chance p.
# Amounts are measured in typical ones, so that their unit changes nothing.
utility: >
  p * ((gain / typical(gain, loss)) ** rho - aversion * (abs(loss) / typical(gain, loss)) ** rho)
parameters:
  rho: lognormal(0, 1)
  aversion: lognormal(0, 1)
  eta: lognormal(1.5, 2)
