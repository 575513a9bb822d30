"""Stable-Baselines3's DQN on Pong, with the torso, batch and ratio of one of our presets."""

import ale_py
import gymnasium as gym
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn

from su_rllib.envs.atari import STACK

STEPS_AT_ONCE = 256


class Torso(BaseFeaturesExtractor):
    def __init__(self, space, conv_filters, width):
        super().__init__(space, width)
        self.layers, channels, side = nn.Sequential(), STACK, space.shape[-1]
        for filters, kernel, stride in conv_filters:
            self.layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()])
            channels, side = filters, (side - kernel) // stride + 1
        dense = nn.Linear(channels * side**2, width)
        self.layers.extend([nn.Flatten(), dense, nn.LayerNorm(width), nn.ReLU()])

    def forward(self, images):
        return self.layers(images)


class StableBaselinesTraining:
    def __init__(self, settings, threads):
        gym.register_envs(ale_py)
        envs, (width,) = settings.num_envs_per_env_runner, settings.hiddens
        screen = {"screen_size": settings.env_config["screen_size"]}
        games = make_atari_env("PongNoFrameskip-v4", envs, seed=0, wrapper_kwargs=screen)
        self.threads = threads
        updates_per_turn = envs * settings.training_intensity / settings.train_batch_size
        self.model = DQN(
            "CnnPolicy",
            VecFrameStack(games, STACK),
            buffer_size=20_000,
            learning_starts=1000,
            batch_size=settings.train_batch_size,
            train_freq=max(1, round(1 / updates_per_turn)),
            gradient_steps=max(1, round(updates_per_turn)),
            n_steps=settings.n_step,
            exploration_initial_eps=0.1,
            exploration_final_eps=0.1,
            policy_kwargs={
                "features_extractor_class": Torso,
                "features_extractor_kwargs": {
                    "conv_filters": settings.conv_filters,
                    "width": width,
                },
                "net_arch": [],
            },
            device="cpu",
        )
        self.model.set_logger(Logger(None, []))
        self.model.learn(1500)
        self._start = self.model.num_timesteps, self.model._n_updates

    def train(self):
        before = self.model.num_timesteps
        return self.model.learn(STEPS_AT_ONCE, reset_num_timesteps=False).num_timesteps - before

    def facts(self):
        model, (steps, updates) = self.model, self._start
        samples = (model._n_updates - updates) * model.batch_size
        return {
            "runners": 0,
            "envs": model.n_envs,
            "threads": self.threads,
            "batch": model.batch_size,
            "samples_per_step": samples / (model.num_timesteps - steps),
        }
