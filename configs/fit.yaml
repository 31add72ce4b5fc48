# The keys of `irlx fit`.
gamma: null  # infer with --features, else 0.95; 1 with destinations; 0 with --choices
horizon: null  # the most decisions in an episode
method: null  # hmc; forest for over 1,000 rewards by pair
reward: null  # state_action; linear in the features, with --features
agent: null  # softmax; or soft_bellman, epsilon_greedy, learner
prior: null  # normal(0, 1); with features, Student's t with a scale that suits each
eta_prior: null  # gamma(1, 1); with features, fixed at 1
present_bias: null  # 1; a number, or infer
discount: null  # exponential; or hyperbolic
sophisticated: null  # false; whether the agent foresees its later self
lapse: null  # 0; the chance of picking at random: a number, or infer
memory: null  # none; or state, or action: what else the agent remembers
types: null  # 1; hidden ones, each with a reward of its own
types_per: null  # subject with a `subject` column, else episode; or step
population: null  # normal with a `subject` column; or correlated, pooled, separate
reference: null  # a feature, for ratios to it; or a state, for differences from it
env: null  # options of --gym, such as env.is_slippery
seed: null  # 0
