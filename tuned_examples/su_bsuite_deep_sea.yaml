# su_explore on bsuite's deep sea, from its N×N picture. Needs the `bsuite` extra.
su_bsuite_deep_sea:
  extends: su_explore
  env: su_rllib.envs.Bsuite
  stop:
    timesteps_total: null
    env_runners/num_episodes_lifetime: 10_000
  config:
    env_config:
      bsuite_id: deep_sea/5  # size 10 + 2 × 5; also deep_sea_stochastic/5
    info_keys: [bad_episodes, denoised_return]
