# Double DQN with the recipe of su_atari_100k, and ε-greedy in place of the posterior.
double_dqn_atari_100k:
  run: DoubleDQN
  env:
    grid_search: [
      alien, amidar, assault, asterix, bank_heist, battle_zone, boxing, breakout, chopper_command,
      crazy_climber, demon_attack, freeway, frostbite, gopher, hero, jamesbond, kangaroo, krull,
      kung_fu_master, ms_pacman, pong, private_eye, qbert, road_runner, seaquest, up_n_down,
    ]
  stop:
    timesteps_total: 100_000
  config:
    env_config:
      screen_size: 64
    normalize_observations: true
    conv_filters: [[32, 4, 4], [32, 4, 2], [32, 3, 1]]
    hiddens: [256]
    layer_norm: true
    random_shift: 3
    cpu_bfloat16: true

    epsilon_timesteps: 5_000

    initial_gamma: 0.97
    gamma: 0.995
    initial_n_step: 10
    n_step: 5
    horizon_timesteps: 60_000
    lr: [[0, 4.0e-4], [50_000, 4.0e-4], [100_000, 4.0e-5]]
    train_batch_size: 64
    training_intensity: 16  # samples trained for each step played
    target_network_update_freq: 128
    replay_buffer_config:
      capacity: 100_000
    num_steps_sampled_before_learning_starts: 2_000

    num_envs_per_env_runner: 8
    rollout_fragment_length: 25
    min_sample_timesteps_per_iteration: 5_000
    metrics_num_episodes_for_smoothing: 16
    evaluation_at_end: true
    evaluation_duration: 32
    evaluation_config:
      epsilon: 0.001
