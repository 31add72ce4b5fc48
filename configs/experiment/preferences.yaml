# The cost of assuming the wrong utility or discount, and how often leaving out decisions finds the right one.
env: coins
env.n_states: 12
env.horizon: 6
gamma: 1
demo.eta: 16
demo.k: 2
demo.length: 600
eta_prior.scale: 8
metrics: [evd, log_score, elpd]
method: hmc
blocks:
  - {demo.utility: [linear, log], utility: [linear, log]}
  - {discount: hyperbolic, sophisticated: [false, true]}
  - {demo.discount: hyperbolic, demo.sophisticated: [false, true]}
  - {demo.discount: hyperbolic, demo.sophisticated: [false, true], discount: hyperbolic, sophisticated: [false, true]}
