"""Methods and networks as a user would write them, sound and broken."""

import enum
import math

import torch
from torch import nn

from su_rllib import Loss, Method, MethodSettings, Successor, double_target, pick


class Normed(nn.Module):
    """It has batch statistics, tied weights and a lazy layer, and works on its input in place."""

    def __init__(self, task, width=16):
        super().__init__()
        self.first, self.norm = nn.LazyLinear(width), nn.BatchNorm1d(width)
        self.second = self.again = nn.Linear(width, width)

    def forward(self, observations):
        assert observations.dtype == torch.float32
        hidden = self.first(observations.sub_(0.5).flatten(1))
        return self.again(self.second(hidden + 0.1 * self.norm(hidden)).relu()).relu()


class Flat(nn.Sequential):
    def __init__(self, task, width=16):
        super().__init__(nn.Flatten(), nn.Linear(math.prod(task.observation_shape), width))


class Unflattened(nn.Module):
    def __init__(self, task):
        super().__init__()

    def forward(self, observations):
        return observations[:, None]


class Peeking(Flat):
    def forward(self, observations):
        return super().forward(observations / 255 if observations.max() > 1 else observations)


class Mood(enum.Enum):
    BOLD = "bold"
    SHY = "shy"


class PlainSettings(MethodSettings):
    scale: float = 1.0
    mood: Mood = Mood.BOLD


class Plain(Method):
    settings_class = PlainSettings

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.torso = self.make_torso()
        self.head = nn.Linear(self.torso.size, task.num_actions)

    def q_values(self, observations):
        return self.head(self.torso(observations))

    def explore(self, observations, hypotheses, rng):
        q = self.q_values(observations)
        return q, q + torch.from_numpy(rng.gumbel(size=q.shape))

    def loss(self, batch, target, noise):
        q = pick(self.q_values(batch.observations), batch.actions)
        return Loss((self.error(q, double_target(batch, self.q_values, target.q_values)),), q)

    def error(self, q, y):
        return (q - y).square()

    def metrics(self):
        return {"scale": self.settings.scale}


class Wider(Successor):
    def draw(self, count, rng):
        return 2 * super().draw(count, rng)


def variant(name, base=Plain, **members):
    globals()[name] = type(name, (base,), members | {"__module__": __name__})


def settings_with(**keys):
    annotations = {"__annotations__": dict.fromkeys(keys, float), "__module__": __name__}
    defaults = {key: value for key, value in keys.items() if value is not None}
    return type("Settings", (PlainSettings,), annotations | defaults)


def own_network(self, task, settings):
    Method.__init__(self, task, settings)
    self.torso, self.head = Flat(task), nn.Linear(16, task.num_actions)


def counting(self, fresh, ends, rng):
    self.seen = getattr(self, "seen", 0) + 1
    self.head.bias += self.seen / 100


variant("NoLoss", Method, q_values=Plain.q_values)
variant("OneValue", q_values=lambda self, x: self.head(self.torso(x)).sum(1))
variant("NoPair", explore=lambda self, x, *_: self.q_values(x))
variant("FlatDraw", draw=lambda self, count, rng: torch.zeros(count))
variant("BareLoss", loss=lambda self, *given: Plain.loss(self, *given).terms[0])
variant("Broadcast", error=lambda self, q, y: (q[:, None] - y).square())
variant("Detached", error=lambda self, q, y: (q - y).detach())
variant("Item", error=lambda self, q, y: (q - y.mean().item()).square())
variant("Branch", error=lambda self, q, y: q - y if q.sum() > 0 else y - q)
variant("Mask", error=lambda self, q, y: (q - y)[y > 0].mean())
variant("Raising", error=lambda self, q, y: q.nonsense())
variant("TwoNames", loss_names=("a", "b"))
variant("TakenName", loss_names=("mean_q",))
variant("OurKey", settings_class=settings_with(gamma=0.5))
variant("RllibsKey", settings_class=settings_with(num_epochs=1.0))
variant("OldKey", settings_class=settings_with(buffer_size=1.0))
variant("NoSettings", settings_class=dict)
variant("Required", settings_class=settings_with(needed=None))
variant("Scalar", error=lambda self, q, y: (q - y).square().mean())
variant("OwnNetwork", __init__=own_network)
variant("Unseeded", error=lambda self, q, y: (q - y + torch.randn_like(y)).square())
variant("Unsaved", observe=counting)
variant("Unsent", learner_only=("head",))
variant("Backwards", error=lambda self, q, y: (q + y).square())
