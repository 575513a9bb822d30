# su_explore on Gymnasium's Mountain Car, paying only at the flag: about a minute on one core.
su_mountain_car:
  extends: su_explore
  stop:
    timesteps_total: 100_000
  config:
    info_keys: [success]
