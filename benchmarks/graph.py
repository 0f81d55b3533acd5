"""Entra users to CSV beside a script, and msgraph-sdk, which also checks the simulator as an independent client."""

import argparse
import asyncio
import os
from collections.abc import Callable
from typing import Any

from benchmarks import scripts
from benchmarks.harness import factotum, measure, out, sandbox
from sandbox.directory import Directory, make_user


def msgraph_sdk() -> Callable[[], int]:
    from azure.identity import DefaultAzureCredential
    from msgraph import GraphServiceClient

    endpoint = os.environ["GRAPH_ENDPOINT"]

    async def read() -> int:
        client = GraphServiceClient(DefaultAzureCredential(), [f"{endpoint}/.default"])
        link, count = f"{endpoint}/v1.0/users?$top=999", 0
        while link:
            page: Any = await client.users.with_url(link).get()
            for user in page.value:
                # The SDK sets aside any field that Graph's schema lacks.
                if user.additional_data or not user.id:
                    raise RuntimeError(f"The simulator sent fields that Graph does not have: {user.additional_data}")
            link, count = page.odata_next_link, count + len(page.value)
        return count

    return lambda: asyncio.run(read())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--users", type=int, default=200_000)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    with sandbox() as world:
        world.graph.routes += Directory([make_user(n) for n in range(options.users)]).routes()
        ours = measure("Factotum", options.users, factotum, "ExportGraph", {"sink": out("users.csv")}, "rowsRead")
        print(f"{len(world.graph_server.requests)} requests; pages of 999 need {-(-options.users // 999)}")
        if not options.alone:
            script = (scripts.to_blob, scripts.fetch_users, os.environ["GRAPH_ENDPOINT"], "csv")
            measure("script", options.users, *script, beside=ours)
            measure("msgraph-sdk", options.users, msgraph_sdk, beside=ours)


if __name__ == "__main__":
    main()
