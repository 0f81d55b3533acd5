import json
import os
import subprocess

from tests.support import ROOT, paths
from tests.test_app import KEYED


def in_worker(calls, folder=ROOT, env=None):
    command = [os.environ["WORKER_PYTHON"], ROOT / "tests/release/drive_worker.py", folder]
    return json.loads(subprocess.check_output(command, input=json.dumps(calls).encode(), cwd=folder, env=env))


def test_microsofts_worker_finds_every_function_and_runs_a_listing(lake):
    lake.put("in/a/b.csv")
    result = in_worker([{"function": "GetMetadata", "body": lake.at("in")}])
    assert set(result["triggers"]) == set(KEYED)
    (reply,) = result["replies"]
    assert (reply["status"], paths(reply["body"])) == (200, ["in/a/b.csv"])
    assert reply["headers"]["content-type"].startswith("application/json")
