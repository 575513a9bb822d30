# SU on the Atari-5 games, for 200M frames each. `rllib report` estimates the 57-game median from them.
su_atari5:
  run: SU
  env:
    grid_search: [battle_zone, double_dunk, name_this_game, phoenix, qbert]
  stop:
    timesteps_total: 50_000_000  # 200M frames
  checkpoint_config:
    checkpoint_frequency: 90  # iterations: about 15 minutes
    checkpoint_at_end: true
    num_to_keep: 3
  config:
    feature_dim: 64
    prior_variance: 1.0  # θ
    noise_variance: 1.0e-3  # β
    covariance_decay: 0.99999  # ζ

    gamma: 0.99
    lr: 5.0e-5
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
