name: file
transitions: null  # the table of irlx fit
rewards: null  # state, perhaps action, and reward; by default drawn from true_reward
features: null  # for reward=features
start: null  # state, probability; by default any state
terminal: []
