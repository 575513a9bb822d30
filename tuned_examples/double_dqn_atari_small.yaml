# Double DQN with the recipe of su_atari_small, and ε-greedy in place of the posterior.
double_dqn_atari_small:
  run: DoubleDQN
  env: pong
  stop:
    timesteps_total: 300_000  # 1.2M frames
  config:
    env_config:
      screen_size: 42
    normalize_observations: true
    conv_filters: [[32, 3, 3], [32, 4, 2], [32, 3, 1]]
    hiddens: [256]
    layer_norm: true
    cpu_bfloat16: true

    epsilon_timesteps: 20_000

    gamma: 0.99
    n_step: 7
    lr: [[0, 8.0e-4], [100_000, 8.0e-4], [300_000, 4.0e-5]]
    train_batch_size: 64
    training_intensity: 8  # samples trained for each step played
    target_network_update_freq: 256
    replay_buffer_config:
      capacity: 120_000
      prioritized_replay_alpha: 0.5
      prioritized_replay_beta: 0.5  # 1 with sticky actions, whose outcomes are random
    num_steps_sampled_before_learning_starts: 5_000

    num_gpus_per_learner: auto
    num_cpus_for_main_process: auto
    num_env_runners: 0  # many runners make long rounds, which slow its learning
    num_envs_per_env_runner: 16
    rollout_fragment_length: 16
    min_time_s_per_iteration: 5
    metrics_num_episodes_for_smoothing: 16
    evaluation_at_end: true
    evaluation_duration: 16
