# su_explore on bsuite's cart-pole swing-up: minutes on one core. Needs the `bsuite` extra.
su_swingup:
  extends: su_explore
  env: su_rllib.envs.Bsuite
  stop:
    timesteps_total: 250_000
  config:
    env_config:
      bsuite_id: cartpole_swingup/10  # of 0 to 19
    info_keys: [upright]
