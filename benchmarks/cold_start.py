"""From process start to the first GetMetadata reply, beside a bare app that lists with the SDK."""

import json
import os
import statistics
import subprocess
import sys
import time

from benchmarks.harness import sandbox
from sandbox.azurite import start_azurite
from sandbox.processes import ROOT

RUNS = 7
_INVOKE = """
function = next(f.get_user_function() for f in app.get_functions() if f.get_function_name() == "GetMetadata")
body = function(func.HttpRequest("POST", "http://localhost/api/GetMetadata", body=sys.argv[1].encode())).get_body()
print(b"a.csv" in body, flush=True)
"""
APPS = {
    "Factotum": "import sys, azure.functions as func\nfrom function_app import app" + _INVOKE,
    "bare app": """
import json, os, sys, azure.functions as func, azure.identity, azure.storage.blob
app = func.FunctionApp()

@app.route("GetMetadata")
def GetMetadata(req):
    client = azure.storage.blob.ContainerClient.from_connection_string(os.environ["STORAGE_CONNECTION_LAKE1"], "out", **options)
    return func.HttpResponse(json.dumps([blob.name for blob in client.list_blobs()]))

options = {} if "AccountKey" in os.environ["STORAGE_CONNECTION_LAKE1"] else {"credential": azure.identity.DefaultAzureCredential()}
"""
    + _INVOKE,
}


def first_reply(script: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", script, json.dumps({"storageAccount": "lake1", "container": "out"})]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        if not process.stdout or process.stdout.readline() != "True\n":
            raise SystemExit("The app did not list the blob.")
        return time.perf_counter() - started


def main() -> None:
    with sandbox() as world, start_azurite(oauth=world.tls) as azurite:
        azurite.client().create_container("out").upload_blob("a.csv", b"")
        for how, connection in (("identity", azurite.keyless_connection), ("account key", azurite.connection)):
            os.environ["STORAGE_CONNECTION_LAKE1"] = connection
            times = [[first_reply(script) for script in APPS.values()] for _ in range(RUNS)]
            ours, bare = map(statistics.median, zip(*times, strict=True))
            print(f"{how}: Factotum {ours:.2f} s, bare app {bare:.2f} s, ratio {ours / bare:.2f}")


if __name__ == "__main__":
    main()
