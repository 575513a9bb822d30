# su_explore on MiniGrid's DoorKey-8x8: minutes on one core. Needs the `minigrid` extra.
su_door_key:
  extends: su_explore
  env: MiniGrid-DoorKey-8x8-v0
  imports: [minigrid]
  task_wrappers: [minigrid.wrappers.ImgObsWrapper]
