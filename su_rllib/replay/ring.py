"""Uniform replay that stores each frame once."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from su_rllib.core.task import Task
from su_rllib.core.transitions import BLANK, Fragment, Transitions, view_as_tensor

SMALL_FRAME_BYTES = 256


def frame_slots(task: Task, capacity: int) -> int:
    """An episode has one frame more than it has steps, so frames need spare room.

    Small frames get enough for one-step episodes. Images get 3%, and a ring whose episodes
    average under about 32 steps holds fewer than `capacity`.
    """
    spare = capacity + 1024 if task.frame_bytes <= SMALL_FRAME_BYTES else capacity // 32
    return capacity + spare


def replay_bytes(task: Task, capacity: int) -> int:
    transition_bytes = 8 * (task.stack + 1) + 8 + 4 + 1
    return (frame_slots(task, capacity) + 1) * task.frame_bytes + capacity * transition_bytes


def write_around(ring: Tensor, first: int, rows: np.ndarray) -> None:
    """Store `rows`, at most a ring's worth, at positions `first`, `first` + 1, … of the ring."""
    start = first % len(ring)
    split = min(len(rows), len(ring) - start)
    source = view_as_tensor(rows)
    ring[start : start + split] = source[:split]
    if split < len(rows):
        ring[: len(rows) - split] = source[split:]


class Replay:
    """A ring of frames, and a ring of transitions that point into it.

    Frames and transitions are numbered from the start of the run. Transitions `oldest` up to
    `added` can be sampled.
    """

    def __init__(self, task: Task, capacity: int, device: torch.device):
        self.task = task
        self.capacity = capacity
        self.device = device
        self.slots = frame_slots(task, capacity)
        self.frames = self._zeros(task.dtype, self.slots + 1, *task.frame_shape)  # last: the blank
        self.columns = {
            "frame_ids": self._zeros("int64", capacity, task.stack + 1),
            "actions": self._zeros("int64", capacity),
            "rewards": self._zeros("float32", capacity),
            "terminal": self._zeros("bool", capacity),
        }
        self.clear()

    def clear(self, added: int = 0) -> None:
        self.oldest = self.added = added
        self.frames_added = 0
        # (f, t), rising in both: once frame f is overwritten, transitions before t are gone.
        self.expiries: deque[tuple[int, int]] = deque()
        self._tails: dict[int, tuple[int, np.ndarray]] = {}

    def __len__(self) -> int:
        return self.added - self.oldest

    def add(self, fragment: Fragment) -> Tensor:
        """Store a fragment and return the ids of its transitions, [time, envs]."""
        if fragment.steps > self.capacity or len(fragment.frames) > self.slots:
            raise ValueError(
                f"a fragment of {len(fragment.frames)} frames does not fit a replay of "
                f"{self.capacity} steps; raise `replay_buffer_config.capacity`"
            )
        stored = self._stored_opening(fragment)
        new_frames = fragment.frames[len(stored) :]
        new_ids = self.frames_added + np.arange(len(new_frames))
        run_ids = np.concatenate([stored, new_ids, [BLANK]])  # indexed by the fragment's own ids
        write_around(self.frames[:-1], self.frames_added, new_frames)
        self.frames_added += len(new_frames)
        self._tails[fragment.stream] = (fragment.sequence, run_ids[fragment.closing_ids].ravel())

        first = self.added
        for name, ring in self.columns.items():
            rows = run_ids[fragment.frame_ids] if name == "frame_ids" else getattr(fragment, name)
            write_around(ring, first, rows.reshape(fragment.steps, *ring.shape[1:]))
        self.added += fragment.steps

        oldest_frame = int(run_ids[run_ids != BLANK].min())
        while self.expiries and self.expiries[-1][0] >= oldest_frame:
            self.expiries.pop()
        self.expiries.append((oldest_frame, self.added))
        self.expire()
        return torch.arange(first, self.added).view(fragment.actions.shape)

    def expire(self) -> None:
        """Move `oldest` past every transition that is overwritten or has lost a frame."""
        self.oldest = max(self.oldest, self.added - self.capacity)
        while self.expiries and self.expiries[0][0] < self.frames_added - self.slots:
            self.oldest = max(self.oldest, self.expiries.popleft()[1])

    def draw_ids(self, rng: np.random.Generator, *shape: int) -> Tensor:
        return torch.from_numpy(rng.integers(self.oldest, self.added, shape))

    def gather(self, ids: Tensor, gamma: float) -> Transitions:
        """The transitions with these ids, in static shapes and without reading a value."""
        rows, columns = ids % self.capacity, self.columns
        frame_ids = columns["frame_ids"][rows]
        frames = self.frames[torch.where(frame_ids == BLANK, self.slots, frame_ids % self.slots)]
        shape = (*ids.shape, *self.task.observation_shape)
        return Transitions(
            observations=frames.narrow(ids.dim(), 0, self.task.stack).view(shape),
            actions=columns["actions"][rows],
            rewards=columns["rewards"][rows],
            discounts=gamma * ~columns["terminal"][rows],
            next_observations=frames.narrow(ids.dim(), 1, self.task.stack).view(shape),
            ids=ids,
        )

    def _stored_opening(self, fragment: Fragment) -> np.ndarray:
        """The ids of the fragment's opening frames if the ring has them already, else none.

        Old frames are not reused, since their expiry would take all newer transitions along.
        """
        sequence, ids = self._tails.get(fragment.stream, (None, np.empty(0, np.int64)))
        if sequence == fragment.sequence - 1:
            age = self.frames_added - ids[ids != BLANK].min()
            if age <= min(self.capacity // 8, self.slots - len(fragment.frames)):
                return ids
        return ids[:0]

    def _zeros(self, dtype: str, *shape: int) -> Tensor:
        if self.device.type == "cpu":  # NumPy's zeros take memory only as they are written
            return torch.from_numpy(np.zeros(shape, dtype))
        return torch.zeros(shape, dtype=getattr(torch, dtype), device=self.device)
