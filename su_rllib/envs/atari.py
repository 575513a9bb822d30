"""Atari games, by any usual name, on ALE's C++ vector environment."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from ale_py import roms
from ale_py.vector_env import AtariVectorEnv
from gymnasium import Space
from pydantic import BaseModel, ConfigDict, Field

from su_rllib.envs.base import Envs, Step

FRAMES_PER_STEP = 4
STACK = 4
TWO_PLAYER_ROMS = {"combat", "joust", "maze_craze", "warlords"}  # ALE aborts on these
CONSOLE_KEYS = {"repeat_action_probability", "full_action_space", "max_num_frames_per_episode"}
VARIANT_KEYS = {"obs_type", "mode", "difficulty"}
NAME = re.compile(r"(?:ale_py:)?(?:ALE/)?(.+?)(?:(?:NoFrameskip|Deterministic)?-v[045])?", re.I)


class AtariProtocol(BaseModel):
    """The keys of `env_config` on Atari. The defaults are the paper's protocol."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    repeat_action_probability: float = Field(0.0, ge=0, lt=1)
    """Sticky actions: the chance that a frame repeats the last action. 0.25 is the usual value."""
    noop_max: int = Field(30, ge=0)
    """The most no-op frames at the start of a game."""
    use_fire_reset: bool = True
    """The first step of each life is FIRE, whatever the agent chose. Some games wait for it."""
    terminal_on_life_loss: bool = True
    """A lost life ends the episode for learning and for the draw. Scores are whole games anyway."""
    max_num_frames_per_episode: int = Field(108_000, ge=FRAMES_PER_STEP, lt=2**31)
    """A game's time limit, in frames. 108,000 is 30 minutes."""
    full_action_space: bool = False
    """Offer all 18 actions, not only the game's own."""
    screen_size: int = Field(84, ge=2, le=210)
    """The side of a frame, in pixels. Below 36 it needs `conv_filters`."""
    obs_type: Literal["grayscale", "ram"] = "grayscale"
    """`ram`: the console's 128 bytes, in place of the screen."""
    mode: int | None = Field(None, ge=0)
    """One of the game's variations. Null: its first."""
    difficulty: int | None = Field(None, ge=0)
    """One of its difficulties. Null: the first."""

    @property
    def is_usual_variant(self) -> bool:
        return self.mode is None and self.difficulty is None

    def fire_action(self, action_names: list[str]) -> int | None:
        wanted = self.use_fire_reset and "FIRE" in action_names
        return action_names.index("FIRE") if wanted else None

    def describe(self) -> str:
        sticky = self.repeat_action_probability
        parts = [
            f"sticky actions {sticky:g}" if sticky else "no sticky actions",
            f"up to {self.noop_max} no-ops",
            f"{FRAMES_PER_STEP} frames a step",
            f"at most {self.max_num_frames_per_episode:,} frames a game",
        ]
        others = {"use_fire_reset", "terminal_on_life_loss", "full_action_space", "screen_size"}
        changed = self.model_dump(include=others | VARIANT_KEYS, exclude_defaults=True)
        parts += [f"{name} {str(value).lower()}" for name, value in changed.items()]
        return ("the paper's protocol: " if self == AtariProtocol() else "") + ", ".join(parts)


@cache
def games() -> dict[str, str]:
    """Each playable ROM's name, under that name without its underscores."""
    playable = sorted(set(roms.get_all_rom_ids()) - TWO_PLAYER_ROMS)
    return {rom.replace("_", ""): rom for rom in playable}


def bare_name(name: str) -> str:
    """`ALE/MsPacman-v5`, `ms_pacman` and `Ms. Pac-Man` are all `mspacman`."""
    match = NAME.fullmatch(name)
    return re.sub(r"[^a-z0-9]", "", match[1].lower()) if match else ""


def find_game(name: str) -> str | None:
    return games().get(bare_name(name))


def sticky_notice(name: str, env_config: Mapping[str, Any]) -> str | None:
    """In Gymnasium, these two versions have sticky actions."""
    if name.lower().endswith(("-v5", "-v0")) and "repeat_action_probability" not in env_config:
        return (
            f"{name} runs without sticky actions here, as in the paper; "
            "`env_config: {repeat_action_probability: 0.25}` gives it Gymnasium's"
        )
    return None


def lost_a_life(before: Any, after: Any) -> Any:
    """Not the last one: some games, such as Q*bert, run on for a few frames before they end."""
    return (after < before) & (after > 0)


class AtariEnvs(Envs):
    stack, heartbeat = STACK, None

    def __init__(
        self, game: str, protocol: AtariProtocol, count: int, threads: int, screens: bool = False
    ):
        """With `screens`, frames are the console's own colour pictures, for people to watch."""
        height, width = (210, 160) if screens else (protocol.screen_size, protocol.screen_size)
        self.count = count
        self._lives_matter = protocol.terminal_on_life_loss
        self._ale = AtariVectorEnv(
            game,
            count,
            num_threads=min(threads, count),
            frameskip=FRAMES_PER_STEP,
            stack_num=STACK,
            autoreset_mode="SameStep",  # the default spends a false step on each reset
            reward_clipping=False,  # it would hide the score
            episodic_life=False,  # it would restart the whole game at the first lost life
            grayscale=not screens,
            img_height=height,
            img_width=width,
            use_fire_reset=False,  # it comes before the no-ops, so every serve would be the same
            noop_max=protocol.noop_max + 1,  # ALE draws below it
            **protocol.model_dump(include=CONSOLE_KEYS),
        )
        self.observation_space: Space = self._ale.single_observation_space
        self.action_space: Space = self._ale.single_action_space
        self._num_actions = len(self._ale.ale.get_action_set())
        self._fire = protocol.fire_action(self.action_names())

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        observations: np.ndarray
        observations, info = self._ale.reset(seed=np.asarray(seeds))
        self._lives, self._new_life = info["lives"], np.ones(self.count, bool)
        return observations

    def step(self, actions: np.ndarray) -> Step:
        if actions.min() < 0 or actions.max() >= self._num_actions:  # ALE would hang
            raise ValueError(f"actions {actions} are not all in {self.action_space}")
        if self._fire is not None:
            actions = np.where(self._new_life, self._fire, actions)
        observations, rewards, terminated, truncated, info = self._ale.step(actions)
        if self.heartbeat:
            self.heartbeat()
        # Where a game ended, `lives` already describes the next one.
        over = terminated | truncated
        lost = lost_a_life(self._lives, info["lives"]) & ~over
        self._lives, self._new_life, life_lost = (
            info["lives"],
            lost | over,
            lost & self._lives_matter,
        )
        final_observations = info.get("final_obs", observations)
        return Step(observations, rewards, terminated, truncated, life_lost, final_observations)

    def action_names(self) -> list[str]:
        return [action.name for action in self._ale.ale.get_action_set()]

    def close(self) -> None:
        # ALE frees its emulators only when dropped, and reports a leak if they outlive Python.
        vars(self).pop("_ale", None)
