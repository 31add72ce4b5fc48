name: gym
id: FrozenLake-v1  # it brings its own reward, so true_reward is not used
