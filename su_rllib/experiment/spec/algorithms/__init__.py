"""What a `run:` key names: one of our algorithms, or one of RLlib's own."""

from su_rllib.experiment.spec.algorithms.base import AlgorithmSpec
from su_rllib.experiment.spec.algorithms.ours import OurAlgorithm
from su_rllib.methods import METHODS
from su_rllib.rllib.ray_internals import is_registered_trainable


def algorithm_named(name: str) -> AlgorithmSpec:
    if name in METHODS or ("." in name and not is_registered_trainable(name)):
        return OurAlgorithm(name)
    from su_rllib.experiment.spec.algorithms.stock import StockAlgorithm  # RLlib is slow to load

    return StockAlgorithm(name)
