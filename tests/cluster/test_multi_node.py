"""The manifest's own entrypoint on a real cluster of several nodes, on loopback."""

import json
import re
import secrets
import time
import urllib.error
import urllib.request

import pytest
import ray
from ray.cluster_utils import Cluster
from ray.job_submission import JobStatus, JobSubmissionClient
from ray.util.state import list_actors

from su_rllib import load_agent
from tests.cluster.manifests import groups_of, render, resources_of
from tests.support import FOREVER, Command, experiment_file, results_of, trials_in

STALLING = "tests.toy_envs.Stalling"


def add_node(cluster, group, **options):
    resources = resources_of(group)
    counts = {"num_cpus": resources.pop("CPU"), "num_gpus": resources.pop("GPU")}
    # On one machine, nodes would otherwise unpack a job's files over each other's.
    options["runtime_env_dir_name"] = f"runtime-{secrets.token_hex(4)}"
    return cluster.add_node(**counts, resources=resources, object_store_memory=10**8, **options)


@pytest.mark.slow
@pytest.mark.alone
def test_a_job_lands_on_its_nodes_and_outlives_the_loss_of_one(tmp_path):
    _, job = render("cpu-trial")
    head_group, learner_group, runner_group = groups_of(job)
    cluster = Cluster()
    try:
        head = add_node(cluster, head_group, include_dashboard=True, dashboard_port=0)
        learner = add_node(cluster, learner_group)
        runners = [add_node(cluster, runner_group) for _ in range(runner_group["replicas"])]
        address = f"http://{head.webui_url}"
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{address}/api/jobs/")

        results = tmp_path / "volume"
        entrypoint = job["spec"]["entrypoint"].replace("/results", str(results))
        entrypoint = entrypoint.replace("rllib", "python -m su_rllib", 1) + " --checkpoint-freq 1"
        entrypoint += (
            " --set stop.env_runners/episode_return_mean=999 --set config.training_intensity=1"
        )
        client = JobSubmissionClient(address)
        submitted = client.submit_job(entrypoint=entrypoint + " --set stop.timesteps_total=1e9")

        def until(condition):
            deadline = time.monotonic() + 300
            while not (found := condition()):
                alive = not client.get_job_status(submitted).is_terminal()
                assert alive and time.monotonic() < deadline, client.get_job_logs(submitted)  # noqa: PT018
                time.sleep(0.5)
            return found

        def latest():
            return next((r for trial in trials_in(results) for r in results_of(trial)[-1:]), None)

        def placement():
            actors = list_actors(address, filters=[("state", "=", "ALIVE")])
            return {(a.class_name, a.node_id) for a in actors if "Job" not in a.class_name}

        def expected():
            return {("SU", learner.node_id), *(("MethodEnvRunner", n.node_id) for n in runners)}

        def health(result):
            return tuple(result["fault_tolerance"].values())

        until(latest)
        assert placement() == expected()
        cluster.remove_node(runners.pop(), allow_graceful=False)
        before = until(lambda: health(result := latest()) == (1, 1) and result)
        until(lambda: latest()["num_updates_lifetime"] > before["num_updates_lifetime"])
        runners.append(add_node(cluster, runner_group))
        until(lambda: health(latest()) == (2, 1))
        assert placement() == expected()
        assert latest()["pid"] == before["pid"]
        client.stop_job(submitted)
        while client.get_job_status(submitted) != JobStatus.STOPPED:
            time.sleep(0.5)

        # The same cluster, standing: a user's own file, from another folder.
        path = experiment_file(tmp_path, "mine")
        arguments = ("train", "file", path, "--ray-address", address, "--set", "config.lr=0.01")
        assert "finished at step" in Command(*arguments, log=tmp_path / "log").finish()
        (trial,) = trials_in(tmp_path / "results")
        assert json.loads((trial / "run.json").read_text())["config"]["lr"] == 0.01
        assert load_agent(trial).steps >= 400

        # `ray job stop`, in a round that takes longer than the 3 s that Ray would allow.
        slow = {"env_config": {"flag": str(flag := tmp_path / "flag"), "pause": 0.025}}
        flag.touch()
        path = experiment_file(
            tmp_path, "stopped", slow | {"rollout_fragment_length": 32}, env=STALLING, stop=FOREVER
        )
        command = Command("train", "file", path, "--ray-address", address, log=tmp_path / "log")
        command.until(lambda: ": step" in command.output)
        client.stop_job(re.search(r"Submitted (\w+)", command.output)[1])
        command.until(lambda: command.process.poll() is not None)
        (trial,) = trials_in(tmp_path / "results/stopped")
        assert load_agent(trial).steps == results_of(trial)[-1]["timesteps_total"]
    finally:
        ray.shutdown()
        cluster.shutdown()
