# SU for sparse rewards, on any task: give it `--env`. docs/parts.md explains each key.
su_explore:
  run: SU
  env: MountainCar-v0
  task_wrappers: [su_rllib.envs.PayAtGoal]
  stop:
    timesteps_total: 200_000
  config:
    bonus: frontier
    bonus_fades_after: 1_000
    cautious_share: 0.5
    resample_interval: 64
    separate_targets: true
    flat_grid_size: 4096  # what is right in one cell of a grid may be wrong in the next
    vector_gamma: 0.995  # physics comes in small steps, so its goals are more steps away
    n_step: 5
    replay_buffer_config:
      prioritized_replay_alpha: 0.6
