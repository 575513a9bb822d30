"""What experiment files resolve to, and what is refused."""

import json
import subprocess
import sys
from collections import Counter
from itertools import combinations, product

import pytest

from su_rllib.config.files import examples
from su_rllib.config.machine import with_stand_ins
from su_rllib.config.settings import settings_from
from tests.support import EXAMPLES, rllib, shared, slow

CLEAN = """\
trial:
  run: SU
  env: CartPole-v1
  stop: {timesteps_total: 1000000}
  config:
    lr: 0.00005
    grad_clip: null
    detach_features: false
    replay_buffer_config: {capacity: 1000000}
"""
PONG, TREE = (CLEAN.replace("CartPole-v1", env) for env in ("pong", "BinaryTree-v0"))


def dry_run(path, *flags):
    result = rllib("train", "file", path, "--dry-run", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def refusal(path, *flags):
    result = rllib("train", "file", path, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.fixture
def write(tmp_path):
    def write(text, name="my experiment.yaml"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("0.00005", "5e-5"),
        CLEAN.replace("0.00005", '".00005"'),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("null", "None"),
        CLEAN.replace("false", "No"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "---\n# настройки 設定 🎮\n" + CLEAN.replace("SU", "SU  # θ"),
        CLEAN.encode("utf-16"),
        CLEAN + "    env_config:\n      # max_episode_steps: 5\n",
    ],
)
def test_files_as_people_type_them(write, typed):
    assert json.dumps(dry_run(write(typed))) == json.dumps(dry_run(write(CLEAN)))


def test_old_keys_are_translated_with_a_notice_each(write):
    (trial,), notices = dry_run(
        write("""
old:
  run: SU
  local_dir: elsewhere
  checkpoint_freq: 5
  stop: {sampler_results/episode_reward_mean: 20}
  config: {env: pong, num_workers: 3, num_gpus: 0.5, num_envs_per_worker: 2, buffer_size: 9e3,
           learning_starts: 10, framework: torch, model: {fcnet_hiddens: [8]}}
""")
    )
    assert trial == {
        "chosen": {},
        "experiment": "old",
        "run": "SU",
        "env": "pong",
        "stop": {"env_runners/episode_return_mean": 20},
        "config": {
            "num_env_runners": 3,
            "num_gpus_per_learner": 0.5,
            "num_envs_per_env_runner": 2,
            "replay_buffer_config": {"capacity": 9000},
            "num_steps_sampled_before_learning_starts": 10,
            "hiddens": [8],
        },
    }
    assert len(notices.splitlines()) == 10


def test_a_schedule_and_filters_in_rllibs_forms(write):
    keys = "    lr_schedule: [[0, 5e-4], [1e6, 0]]\n    conv_filters: [[8, [4, 6], 2, valid]]"
    (trial,), _ = dry_run(write(PONG + keys))
    assert trial["config"]["lr"] == [[0, 0.0005], [1_000_000, 0]]
    assert trial["config"]["conv_filters"] == [[8, [4, 6], 2]]


def test_grids_samples_anchors_and_several_experiments(write):
    path = write("""
first: &base
  run: {grid_search: [SU, UBE]}
  env: {grid_search: [pong, MsPacman]}
  num_samples: 2
  config: &config {hiddens: [{grid_search: [8, 16]}], lr: {loguniform: [1e-5, 1e-3]}}
second:
  <<: *base
  run: BDQN
  num_samples: 1
  config: {<<: *config, lr: 0.5}
""")
    trials = dry_run(path)[0]
    assert Counter(trial["experiment"] for trial in trials) == {"first": 16, "second": 4}
    rates = Counter(trial["config"]["lr"] for trial in trials)
    assert sorted(rates.values()) == [4, 8, 8]  # a draw meets the whole grid
    assert trials == dry_run(path)[0]


def test_flags_change_only_what_they_name(write):
    path = write(CLEAN + "    num_workers: 4\n")
    flags = ("--set", "config.num_env_runners=1", "--set", "config.buffer_size=5e3", "-e", "pong")
    (trial,), _ = dry_run(
        path, *flags, "--stop", '{"time_total_s": 5}', "--config", '{"gamma": 0.5}'
    )
    assert (trial["env"], trial["stop"]) == ("pong", {"time_total_s": 5})
    changed = {"num_env_runners": 1, "replay_buffer_config": {"capacity": 5000}, "gamma": 0.5}
    assert trial["config"] == dry_run(path)[0][0]["config"] | changed
    result = rllib(
        "train", "--algo", "PPO", "--env", "Pendulum-v1", "-c", "{lambda: .9}", "--dry-run"
    )
    assert json.loads(result.stdout)[0]["config"] == {"lambda": 0.9}


def test_python_files(write):
    path = write(
        """
from ray import tune
from su_rllib import SUConfig
print("this must not spoil the JSON")
config = SUConfig().environment("pong")
config.training(lr=tune.grid_search([0.1, 0.2]), gamma=tune.uniform(0, 0.5))
stop = {"timesteps_total": 5}
""",
        "mine.py",
    )
    first, second = dry_run(path)[0]
    assert (first["experiment"], first["env"], first["stop"]) == (
        "mine",
        "pong",
        {"timesteps_total": 5},
    )
    assert second["config"] == {"lr": 0.2, "gamma": pytest.approx(0.25, abs=0.25)}
    assert "line 2: NameError" in refusal(write("\nconfig = oops", "bad.py"))


def test_every_problem_is_listed_at_once_with_its_file_and_key(write):
    path = write("""
bad:
  run: SU
  env: Brekout
  num_sample: 2
  stop: {timestep_total: 5, time_total_s: soon}
  config:
    feature_dims: 8
    gamma: 1.5
    gamma: 1.5
    lr: true
    train_batch_size: 3.5
    framework: tf
    num_learners: 2
    replay_buffer_config: {capacty: 5, type: ReservoirReplayBuffer}
""")
    lines = refusal(path).splitlines()
    for expected in [
        "env: 'Brekout' is no Atari game or Gymnasium environment; did you mean 'breakout'?",
        "num_sample: unknown key; did you mean num_samples?",
        "stop.timestep_total: SU reports no such result; did you mean timesteps_total?",
        "stop.time_total_s: should be a number",
        "config.feature_dims: unknown key; did you mean feature_dim?",
        "config.gamma: duplicated key",
        "config.gamma: should be less than or equal to 1",
        "config.lr: is not a switch",
        "config.train_batch_size: should be a valid integer",
        "config.framework: tf is gone",
        "config.num_learners: asks for more than one learner",
        "config.replay_buffer_config.capacty: unknown key; did you mean capacity?",
        "config.replay_buffer_config.type: cannot be 'ReservoirReplayBuffer'",
    ]:
        assert any(line.startswith(f"error: {path}: bad.{expected}") for line in lines), expected
    assert len(lines) == 13


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "should map each experiment's name"),
        ("a: [", "line 1"),
        (CLEAN.replace("  run", "\trun"), "line 2 has a tab"),
        (CLEAN.replace("env: ", "env:\xa0"), "line 3 has a no-break space"),
        (
            CLEAN.replace("CartPole-v1", "DeepSea-v0") + "    env_config: {size: 0}",
            "env_config.size",
        ),
        (b"a: caf\xe9", "UTF-8"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("#" * 1_000_001, "larger than the limit"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested deeper"),
        (LAUGHS, "aliases expand past"),
        ("a: &a [*a]", "aliases expand past"),
        (CLEAN + "  num_samples: 1e9", "limit of 10,000 trials"),
        (CLEAN + f"    hiddens: [{'{grid_search: [1, 2, 3]},' * 30}]", "limit of 10,000 trials"),
        (CLEAN.replace("trial", "../outside"), "plain folder name"),
        (CLEAN.replace("trial", "'..'"), "plain folder name"),
        (CLEAN.replace("CartPole", "Pendulum"), "continuous"),
        (CLEAN.replace("SU", "su"), "did you mean SU?"),
        (CLEAN + "    env_config: {gravity: 3}", "env_config: .*gravity"),
        (CLEAN + "    buffer_size: 5", "also set"),
        (CLEAN + "    n_step: 0\n  num_samples: 2", "n_step: should be greater than 0"),
        (CLEAN.replace("0.00005", "-1"), "lr: should be greater than 0"),
        (CLEAN.replace("0.00005", "[0, 1e-3]"), "lr: as a schedule should have two or more"),
        (CLEAN.replace("0.00005", "[[5, 1], [9, 1]]"), "lr: as a schedule should start at step 0"),
        (CLEAN.replace("0.00005", "[[0, 1], [0, 2]]"), "lr: .*its steps should rise"),
        (CLEAN.replace("0.00005", "[[0, 1], [9, -1]]"), "lr: should be greater than or equal"),
        (CLEAN.replace("0.00005", "[[0, 0], [9, 0]]"), "lr: is 0 throughout"),
        (CLEAN + "    conv_filters: [[8, 3, 1]]", "conv_filters: needs images"),
        (PONG + "    conv_filters: [8, 3, 1]", "conv_filters: should be a list of layers"),
        (PONG + "    conv_filters: [[8, 3, 0]]", "conv_filters: should be greater than 0"),
        (PONG + "    conv_filters: [[8, 2, 3]]", "conv_filters: .*would skip pixels"),
        (PONG + "    conv_filters: [[8, 3, 1, same]]", "conv_filters: takes no padding but"),
        (PONG + "    conv_filters: [[8, 8, 4], [8, 21, 1]]", "at least 88×88, not 84×84"),
        (PONG + "    env_config: {screen_size: 30}", "screen_size: .*set `conv_filters`"),
        (PONG + "    env_config: {screen_size: 0}", "screen_size: should be greater"),
        (
            PONG + "    evaluation_config: {env_config: {screen_size: 42}}",
            "evaluation_config.env_config.screen_size: must be as in training",
        ),
        (CLEAN + "    layer_norm: true\n    hiddens: [1]", "layer_norm: would make"),
        (CLEAN + "    successor_table: true", "successor_table: needs Discrete"),
        (TREE + "    layer_norm: true\n    successor_table: true", "layer_norm: has no layers"),
        (
            CLEAN + "    normalize_observations: true\n    learning_starts: 0",
            "normalize_observations measures the warm-up",
        ),
        (CLEAN + "    seed: {grid_search: 5}", "takes a list"),
        (CLEAN + "    gamma: {uniform: [1]}", "not a valid distribution"),
        (CLEAN + "  wandb: {project: p, api_key: secret}", "set WANDB_API_KEY"),
        ("a: {run: PPO, env: pong, config: {lamda: 1}}", "did you mean lambda?"),
        ("a: {run: DQN, env: pong, config: {double_q: maybe}}", "valid boolean"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_refusals(write, text, message):
    stderr = refusal(write(text), "--dry-run")
    assert all(part in stderr for part in message.split(".*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set config.num_env_runners=9 --ray-num-cpus 4", "use --set config.num_env_runners=3"),
        ("--set config.num_gpus=1 --ray-num-gpus 0", "use --set config.num_gpus_per_learner=0"),
        (
            "-e pong --set config.buffer_size=1e10",
            "use --set config.replay_buffer_config.capacity=",
        ),
        ("--storage-path /dev/null/results", "cannot write to /dev/null/results"),
        ("--restore nowhere", "no checkpoint at nowhere"),
        ("--wandb-project p", "set WANDB_API_KEY"),
        ("--wandb-key secret", "set WANDB_API_KEY"),
        ("--local-mode", "use --set config.num_env_runners=0"),
        ("--set lr", "should be PATH=VALUE"),
        ("--stop 5", "should be a JSON object"),
    ],
)
def test_what_cannot_run_here_is_refused_before_ray_starts(
    write, tmp_path, monkeypatch, flags, message
):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setattr("su_rllib.drivers.launch.Launch", None)
    stderr = refusal(write(CLEAN), "--storage-path", tmp_path / "results", *flags.split())
    assert message in stderr
    assert "secret" not in stderr
    assert not (tmp_path / "results/trial").exists()


@pytest.mark.parametrize("run", ["SU", slow("DQN")])
def test_no_value_in_any_place_gives_a_traceback(write, run):
    places = """run env stop stop.timesteps_total config config.lr config.env_config
        config.framework config.model config.hiddens config.replay_buffer_config
        config.replay_buffer_config.type
        config.num_workers config.num_gpus config.exploration_config config.evaluation_config
        config.frame_stack config.callbacks config.prioritized_replay config.final_epsilon
        config.rollout_fragment_length config.model.dim candidates scheduler scheduler.type wandb
        checkpoint_config checkpoint_score_attr restore num_samples wrappers config.imports
        config.bonus config.bonus_config config.memory"""
    values = [
        "",
        "x",
        "-1",
        ".nan",
        "true",
        "[]",
        "[1]",
        "[{}]",
        "{a: 1}",
        "{grid_search: [1, {}]}",
    ]
    path = write(f"a: {{run: {run}, env: pong}}")
    for place, value in product(places.split(), values):
        result = rllib("train", "file", path, "--dry-run", "--set", f"{place}={value}")
        assert result.exit_code in (0, 2), (place, value)


@pytest.mark.parametrize("name", examples())
def test_the_examples_resolve_without_a_notice(name):
    result = rllib("example", "run", name, "--dry-run")
    counts = {"su_atari_49": 49, "su_atari5": 5, "su_atari_5m": 6, "su_atari_search": 72}
    counts |= {"su_atari_100k": 26, "double_dqn_atari_100k": 26}
    assert (len(json.loads(result.stdout)), result.stderr) == (counts.get(name, 1), "")
    assert rllib("example", "get", name).stdout == (EXAMPLES / f"{name}.yaml").read_text()
    assert name in rllib("example", "list").stdout


def test_the_search_is_twelve_balanced_settings_with_the_papers_choice_among_them():
    trials = dry_run(EXAMPLES / "su_atari_search.yaml")[0]
    settings = Counter(json.dumps(trial["config"], sort_keys=True) for trial in trials)
    assert list(settings.values()) == [6] * 12
    paper = dry_run(EXAMPLES / "su_atari.yaml")[0][0]["config"]
    first, paper = (settings_from("SU", with_stand_ins(c)) for c in (trials[0]["config"], paper))
    assert first == paper
    searched = (
        "lr",
        "target_network_update_freq",
        "feature_dim",
        "noise_variance",
        "covariance_decay",
    )
    for one, other in combinations(searched, 2):
        pairs = Counter((trial["config"][one], trial["config"][other]) for trial in trials)
        assert list(pairs.values()) == [18] * 4


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("learningray-maze", ["maze_gym_env"]),
        ("ray-atari-apex-dqn", ["APEX"]),
        ("ray-atari-dqn", ["framework"]),
        ("ray-compact-regression-test", ["APEX", "A2C"]),
        (
            "ray-pong-dqn",
            ["framework", "compress_observations", "nondeterministic", "grayscale", "zero_mean"],
        ),
    ],
)
def test_public_files_that_cannot_run_are_refused_by_name(name, named):
    lines = refusal(shared("experiment-files", f"{name}.yaml"), "--dry-run").splitlines()
    assert len(lines) == len(named)
    assert all(any(word in line for line in lines) for word in named)


def test_public_files_resolve_to_what_their_authors_meant():
    from su_rllib.stock.keys import default_config, for_rllib

    def as_rllib_reads(name, *flags):
        trials = dry_run(shared("experiment-files", f"{name}.yaml"), *flags)[0]
        return len(trials), default_config("DQN").copy().update_from_dict(
            for_rllib(trials[0]["config"])
        )

    for name, flags in (("rlexp-basic-dqn", ()), ("ray-atari-dqn", ("--framework", "torch"))):
        count, config = as_rllib_reads(name, *flags)
        assert config.replay_buffer_config == {"type": "EpisodeReplayBuffer", "capacity": 1_000_000}
        assert (count, config.num_steps_sampled_before_learning_starts) == (4, 20_000)
        assert (config.num_gpus_per_learner, config.epsilon) == (0.2, [[0, 1], [200_000, 0.01]])
        assert config.model_config["head_fcnet_hiddens"] == [512]
    _, config = as_rllib_reads("ray-cartpole-dqn")
    assert (config.model_config["fcnet_hiddens"], config.n_step) == ([64], 3)


def test_rllibs_own_algorithms_get_four_frames_a_step():
    from su_rllib.stock.envs import make_atari

    env = make_atari("pong", 84, {})
    observation, _ = env.reset(seed=0)
    first, second = (env.step(0)[4]["episode_frame_number"] for _ in range(2))
    assert observation.shape == (84, 84, 4)
    assert second - first == 4


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        ("--help", "ray torch numpy pydantic"),
        ("train --help", "ray torch numpy"),
        ("train --algo SU --env pong --set config.lrr=1", "ray"),
    ],
)
def test_help_and_refusals_load_nothing_heavy(arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "su_rllib", *arguments.split()]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & set(heavy.split())


def test_a_python_file_may_have_the_name_of_a_module_that_it_imports(write):
    text = "import gymnasium\nfrom su_rllib import SUConfig\n"
    text += "config = SUConfig().environment(gymnasium.spec('CartPole-v1').id)"
    (trial,), _ = dry_run(write(text, "gymnasium.py"))
    assert trial["env"] == "CartPole-v1"
