import os
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT, Command


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Starts `rllib` from the wheel, in a folder from which the checkout cannot be seen."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site, (wheel,) = folder / "site", folder.glob("*.whl")
    install = ["install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    assert (site / "su_rllib/py.typed").exists()

    def start(line, cwd):
        options = {"program": [site / "bin/rllib"], "env": os.environ | {"PYTHONPATH": str(site)}}
        return Command(*shlex.split(line), log=cwd / "log", cwd=cwd, **options)

    return start
