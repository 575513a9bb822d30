import copy
import dataclasses

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from su_rllib.agent.acting import Explorer
from su_rllib.agent.capture import compiled
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from su_rllib.agent.games import play_games
from su_rllib.core.transitions import NonFiniteError
from tests.support import Loop, program, slow

PIXELS = {"env": "tests.toy_envs.NoisyPixels", "stack": 2}


@pytest.mark.parametrize("length", [1, 5, 150])
def test_the_ratio_and_the_target_period_do_not_depend_on_a_rounds_size(length):
    loop = Loop(num_steps_sampled_before_learning_starts=90, training_intensity=3)
    counters = loop.run(150 // length, length).trainer.counters
    assert (counters.steps, counters.updates, counters.target_copies) == (600, 510 * 3 // 32, 10)


def test_updates_per_episode():
    loop = Loop(env="tests.toy_envs.Faulty", updates_per_episode=3).run(5, length=5)
    assert loop.trainer.counters.updates == 3 * 4 * 2


def test_the_precision_takes_the_learners_features_of_steps_after_the_warm_up():
    loop = Loop(num_steps_sampled_before_learning_starts=24, covariance_decay=1)
    before = copy.deepcopy(loop.method)
    steps = loop.run(1).trainer.fetch(torch.arange(24, 40))
    every_phi = before.network.phi(steps.observations).detach().double()
    phi = every_phi[range(16), steps.actions] / every_phi.flatten(1).norm(dim=1)[:, None]
    torch.testing.assert_close(loop.method.posterior.gram, phi.T @ phi, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("env", "rewards", "discounts"),
    [
        ("tests.toy_envs.Countdown", [2.75, 4.5, 5, 4], [1 / 8, 0, 0, 0]),
        ("tests.toy_envs.TimedCountdown", [2.75, 4.5, 5, 4], [1 / 8, 1 / 8, 1 / 4, 1 / 2]),
    ],
)
def test_updates_take_spans_that_cross_fragments_and_stop_with_the_episode(env, rewards, discounts):
    loop, batches = Loop(env=env, n_step=3, gamma=0.5, update_mode="eager").run(8, length=1), []
    loss = loop.method.loss
    loop.method.loss = lambda batch, *others: batches.append(batch) or loss(batch, *others)
    (batch,) = loop.trainer.update.batches(torch.arange(0, 16, 4)[None], torch.zeros(1, 4, 16))
    loop.trainer.update(*batch)
    assert batches[0].rewards.tolist() == rewards
    assert batches[0].discounts.tolist() == discounts
    assert batches[0].next_observations.flatten().tolist() == [3, 4, 4, 4]


def test_a_refit_takes_spans_and_fresh_steps_stay_single():
    loop = Loop("BDQN", "tests.toy_envs.Countdown", n_step=3, gamma=0.5)
    fresh, refitted = [], []
    loop.method.observe = lambda steps, *_: fresh.extend(steps.rewards.flatten().tolist())
    loop.method.refit = lambda batches, *_: refitted.extend(next(batches).rewards.tolist())
    loop.run(1, length=28)
    assert (set(fresh), set(refitted)) == ({1, 2, 3, 4}, {2.75, 4.5, 5, 4})


def test_a_schedule_sets_the_rate_by_the_runs_steps_across_a_restore(tmp_path):
    def rate_of_next_round(loop):
        return loop.run(1).trainer.update.optimizer.param_groups[0]["lr"]

    first, second = (Loop(lr=[[0, 1e-3], [80, 3e-3], [160, 0]]) for _ in range(2))
    assert [rate_of_next_round(first) for _ in range(3)] == pytest.approx([1e-3, 2e-3, 3e-3])
    save_trainer(first.trainer, first.blueprint, tmp_path, {}, replay=True)
    load_trainer(second.trainer, second.blueprint, tmp_path)
    assert rate_of_next_round(second) == pytest.approx(1.5e-3)
    before = second.method.w.clone()
    assert [rate_of_next_round(second) for _ in range(2)] == [0, 0]
    assert torch.equal(second.method.w, before)


@pytest.mark.parametrize("keys", [PIXELS, {}], ids=["pixels", "vectors"])
def test_observations_are_normalised_by_the_warm_up_alone(keys):
    loop = Loop(**keys, normalize_observations=True, num_steps_sampled_before_learning_starts=60)
    scaler = loop.run(1).method.network.torso.scaler
    assert not scaler.measured
    frames = loop.run(3).trainer.fetch(torch.arange(60)).observations
    frames = frames[:, -1] if keys else frames
    for each in (scaler, loop.trainer.target.network.torso.scaler):
        scaled = each(frames)
        deviations = scaled.std(None if keys else 0, correction=0)
        assert scaled.mean(0).abs().max() < 1e-5
        assert (deviations - 1).abs().max() < 1e-5
    assert scaler.gain.numel() == (1 if keys else 4)


def plain_network(weights, images):
    """SU's network as the paper draws it."""

    def layer(name):
        return weights[f"network.{name}.weight"], weights[f"network.{name}.bias"]

    first, bias = layer("torso.convolutions.0")
    images = torch.cat([images, images[:, :, -1:].expand(-1, -1, 4, -1)], 2)  # 40 rows to 44
    maps = F.conv2d(images / 255, F.pixel_shuffle(first, 4), bias, stride=4).relu()
    maps = F.conv2d(maps, *layer("torso.convolutions.2"), stride=2).relu()
    maps = F.conv2d(maps, *layer("torso.convolutions.4")).relu()
    hidden = F.linear(maps.permute(0, 2, 3, 1).flatten(1), *layer("torso.dense.0")).relu()
    phi, psi = (F.linear(hidden, *layer(f"{name}_head")).relu() for name in ("phi", "psi"))
    psi = psi.view(len(images), -1, 16)
    phi = phi / (phi.norm(dim=1, keepdim=True) + 1e-6)
    return phi.view(len(images), -1, 16), psi[:, :1] + psi[:, 1:]


@pytest.fixture
def to_float64():
    """In float32, rounding can put a unit on either side of a ReLU's kink, as the CPU's kernels
    happen to sum. Its gradient is then all or nothing, and two right updates drift apart."""

    def convert(trainer):
        torch.set_default_dtype(torch.float64)
        for network in (trainer.method, trainer.target):
            network.double()
        trainer.replay.columns["rewards"] = trainer.replay.columns["rewards"].double()

    yield convert
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("clip", [0.05, 100])
def test_the_tuned_update_matches_a_plain_one(clip, to_float64):
    torch.manual_seed(0)
    loop = Loop(**PIXELS, grad_clip=clip, adam_epsilon=1e-3, training_intensity=1e-3).run(2)
    trainer, rows = loop.trainer, torch.arange(32)
    to_float64(trainer)
    weights = {k: v.detach().contiguous().clone() for k, v in loop.method.named_parameters()}
    old, w = copy.deepcopy(weights), weights["w"]
    adam = torch.optim.Adam([v.requires_grad_() for v in weights.values()], 1e-3, eps=1e-3)
    for _ in range(5):
        ids, noise = trainer.replay.draw_ids(trainer.rng, 32), torch.randn(32, 16)
        s, a, r, d, next_s, *_ = trainer.fetch(ids)
        next_psi, samples = plain_network(old, next_s)[1], w + noise @ loop.method.posterior.root
        y = d[:, None] * next_psi[rows, torch.einsum("baf,bf->ba", next_psi, samples).argmax(1)]
        phi, psi = (values[rows, a] for values in plain_network(weights, s))
        loss = F.huber_loss(phi @ w, r) + F.huber_loss(psi @ w, r + y @ w.detach())
        adam.zero_grad()
        (loss + F.huber_loss(psi, phi + y)).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), clip)
        adam.step()
        trainer.update(ids, noise)
    torch.testing.assert_close(dict(loop.method.named_parameters()), weights, atol=1e-10, rtol=0)
    assert (w - old["w"]).abs().max() > 1e-3


def test_a_non_finite_loss_reaches_neither_the_posterior_nor_a_checkpoint(tmp_path):
    loop = Loop().run(2)
    fragment = loop.play()
    with pytest.raises(NonFiniteError, match="the loss is NaN or infinite"):
        loop.trainer.learn([dataclasses.replace(fragment, rewards=fragment.rewards * 3e38)])
    gram = loop.method.posterior.gram.clone()
    with pytest.raises(NonFiniteError):
        loop.trainer.learn([fragment])
    with pytest.raises(NonFiniteError, match="nothing was saved"):
        save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=True)
    assert gram.isfinite().all()
    assert torch.equal(gram, loop.method.posterior.gram)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_one_process_can_compile_many_different_agents():
    torch.compiler.reset()
    for width in range(8, 18):
        update = Loop(hiddens=[width]).run(1).trainer.update
        inputs = torch.arange(32), torch.ones(32, 16)
        loss = compiled(update.loss, "eager")(*inputs)
        torch.testing.assert_close(loss, update.loss(*inputs))


@pytest.mark.parametrize(
    ("asked", "instructions", "rounded"),
    [
        (True, "avx512_bf16", True),
        (True, "amx_bf16", True),
        (True, "avx2", False),
        (False, "amx_bf16", False),
    ],
)
def test_a_cpu_trains_in_bfloat16_only_if_asked_and_able(asked, instructions, rounded, monkeypatch):
    plain = Loop(**PIXELS).run(2).trainer.take_metrics()["total_loss"]
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {instructions: True})
    trainer = Loop(**PIXELS, cpu_bfloat16=asked).run(2).trainer
    loss = trainer.take_metrics()["total_loss"]
    assert (loss != plain) == rounded
    assert loss == pytest.approx(plain, rel=0.2)
    assert trainer.target.network.torso.use_bfloat16 == rounded
    assert {weight.dtype for weight in trainer.method.parameters()} == {torch.float32}


@pytest.mark.slow
def test_the_compiled_bfloat16_loss_gives_the_plain_gradients(monkeypatch):
    """The GPU's compiler and precision, on the CPU."""
    program("g++")
    torch.compiler.reset()
    # Rounding flips the ReLUs that are near their kink, which would swamp any fault of precision.
    monkeypatch.setattr(torch.nn, "ReLU", torch.nn.SiLU)
    loop = Loop(**PIXELS, training_intensity=1e-3).run(2)
    update, inputs = loop.trainer.update, (torch.arange(32), torch.zeros(32, 16))

    def gradient(loss):
        parts = torch.autograd.grad(loss(*inputs)[0], update.parameters)
        return torch.cat([part.flatten() for part in parts])

    plain = gradient(update.loss)
    loop.in_bfloat16(True)
    assert 0 < (gradient(compiled(update.loss)) - plain).norm() < 0.03 * plain.norm()


@pytest.mark.gpu
def test_a_captured_update_never_waits_for_the_gpu():
    torch.compiler.reset()
    trainer = Loop(device="cuda", **PIXELS).run(2).trainer
    ids, noise = torch.arange(32, device="cuda"), torch.zeros(32, 16, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update(ids, noise)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.update.totals.any()


@pytest.mark.parametrize("device", [slow("cpu"), pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_short_run_learns_from_pixels_across_a_restore_and_opens_on_the_cpu(device, tmp_path):
    torch.compiler.reset()
    options = {"env": "tests.toy_envs.Motion", "stack": 4, "lr": 5e-4}
    loop, laptop = Loop(device=device, **options), Loop(seed=1, **options)
    for rounds, reader in ((5, loop), (45, laptop)):
        save_trainer(loop.run(rounds).trainer, loop.blueprint, tmp_path, {}, replay=True)
        load_trainer(reader.trainer, reader.blueprint, tmp_path)
    rng = np.random.default_rng(0)
    assert play_games(laptop.envs, Explorer(laptop.method, rng, True), 40, rng).returns == [1] * 40
