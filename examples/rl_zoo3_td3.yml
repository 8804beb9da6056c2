# For rl-zoo3's --conf-file; docs/agents.md has the command.
RULTuning-v0:
  policy: MlpPolicy
  noise_type: normal
  n_timesteps: 600
  gamma: 0.7
  learning_rate: 0.002
  learning_starts: 100
  buffer_size: 100000
  batch_size: 128
  tau: 0.05
  gradient_steps: 4
  policy_kwargs:
    net_arch:
    - 64
    - 64
  noise_std: 0.4
  target_policy_noise: 0.1
