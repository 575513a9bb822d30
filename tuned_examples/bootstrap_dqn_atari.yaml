# Bootstrapped DQN on Atari.
bootstrap_dqn_atari:
  run: BootstrapDQN
  env: pong
  stop:
    timesteps_total: 50_000_000  # 200M frames
  checkpoint_config:
    checkpoint_frequency: 90  # iterations: about 15 minutes
    checkpoint_at_end: true
    num_to_keep: 3
  config:
    ensemble_size: 10
    mask_probability: 1.0
    initial_epsilon: 1.0
    final_epsilon: 0.01
    epsilon_timesteps: 1_000_000

    gamma: 0.99
    lr: 6.25e-5
    adam_epsilon: 1.5e-4
    grad_clip: 10
    train_batch_size: 32
    training_intensity: 8  # samples trained for each step played
    target_network_update_freq: 10_000
    replay_buffer_config:
      capacity: 1_000_000
    num_steps_sampled_before_learning_starts: 50_000

    num_gpus_per_learner: auto
    num_cpus_for_main_process: auto
    num_env_runners: auto
    num_envs_per_env_runner: 16
    min_time_s_per_iteration: 10
