# The n-step uncertainty Bellman equation on Atari.
ube_n_step_atari:
  run: UBE
  env: pong
  stop:
    timesteps_total: 50_000_000  # 200M frames
  checkpoint_config:
    checkpoint_frequency: 90  # iterations: about 15 minutes
    checkpoint_at_end: true
    num_to_keep: 3
  config:
    uncertainty_scale: 0.01
    uncertainty_n_step: 150
    rollout_fragment_length: 150  # a segment ends with its fragment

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
    num_envs_per_env_runner: 4
    min_time_s_per_iteration: 10
