import json
import os
import re
import subprocess

import sqlfluff

from sandbox.armory import ARMORY_KEY, armory
from sandbox.sharepoint import HOST
from tests.support import ROOT

ADF = ROOT / "infra/adf"


def test_the_bicep_compiles_with_no_warnings_and_holds_every_adf_file():
    command = [*json.loads(os.environ["BICEP_COMMAND"]), "build", "--no-restore", "--stdout", ROOT / "infra/main.bicep"]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (built.returncode, built.stderr) == (0, "")
    given = json.loads((ROOT / "infra/main.parameters.json").read_bytes())["parameters"]
    assert set(json.loads(built.stdout)["parameters"]) - set(given) == {"extraSettings"}
    deployed = re.findall(r"\.\./adf/(\S+\.json)", (ROOT / "infra/modules/factory.bicep").read_text())
    assert sorted(deployed) == sorted(path.relative_to(ADF).as_posix() for path in ADF.rglob("*.json"))


def test_every_pipeline_against_the_running_app(app, world, lake, serve, directory, library, worker):
    awkward = 'say "hi"'
    lake.put(f"{awkward}/d/a.csv")
    library.put("in/b.pdf", b"x")
    world.vault.set("armory-key", ARMORY_KEY, "127.0.0.1")
    place = lake.at() | {"windowStart": "2026-03-04T00:00:00.0000000Z"}
    api = {"url": serve(armory).url, "headers": '{"X-Api-Key": {"secretName": "armory-key"}}'}
    runs = {
        "ListFolder": {"folderPath": f"{awkward}\\d"},
        "CopyLargeListing": {"folderPath": awkward},
        "UsersToLake": {"folderPath": "users", "filter": "department eq 'R&D'"},
        "SharePointToBlob": {"folderPath": "sp", "url": f"https://{HOST}/sites/Finance/Shared Documents/in"},
        "ApiToCsvToSql": {"folderPath": "api", "server": "s", "database": "d", "table": "Bob's]"} | api,
        "LongJob": {"folderPath": "long"},
    }
    assert set(runs) == {path.stem for path in (ADF / "pipeline").iterdir()}
    wanted = [
        [name, place | values | change] for change in ({}, {"container": "absent"}) for name, values in runs.items()
    ]
    command = [*json.loads(os.environ["ADF_PYTHON_COMMAND"]), ROOT / "tests/release/drive_pipelines.py", ADF, app.url]
    histories = json.loads(subprocess.check_output(command, input=json.dumps(wanted).encode()))
    listed, large, users, copied, to_sql, long_job = histories[:6]

    assert (listed[-1]["input"]["value"], copied[-1]["input"]["value"]) == (f"{awkward}/d/a.csv", "sp/b.pdf")
    container, _, file_list = large[-1]["input"]["source"]["storeSettings"]["fileListPath"].partition("/")
    assert (container, file_list, lake.read(file_list)) == (place["container"], "_factotum/group-1.txt", b"d/a.csv\n")
    assert (users[-1]["output"]["rowsRead"], long_job[-1]["output"]["rowsRead"]) == (3, 7)
    assert {"users/2026-03-04.csv", "long/2026-03-04.parquet"} < set(lake.names())
    assert "{folderPath}/{fileName}".format_map(to_sql[-1]["datasets"][0]["parameters"]) in lake.names()
    assert sqlfluff.parse(to_sql[-1]["input"]["sink"]["preCopyScript"], dialect="tsql")
    dataset = json.loads((ADF / "dataset/FactotumCsv.json").read_bytes())["properties"]["typeProperties"]
    assert to_sql[0]["output"]["outputs"][0]["datasetSettings"] == {
        key: dataset[key] for key in dataset if key != "location"
    }
    for history in histories[6:]:
        assert history[-1]["type"] == "Fail" and "lake1/absent does not exist" in history[-1]["input"]["message"]
    for activity in long_job:
        shown = [
            activity.get(side) for side in ("input", "output") if not activity["policy"].get(f"secure{side.title()}")
        ]
        assert "the-function-key" not in json.dumps(shown)
