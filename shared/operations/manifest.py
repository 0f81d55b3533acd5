"""A listing written to blobs."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from shared.core.errors import Failure
from shared.core.run import Run
from shared.sinks.targets import BlobTarget
from shared.sources.listing.items import Item, render
from shared.tables.delivery import Delivery


def write_manifests(
    run: Run,
    targets: Sequence[BlobTarget],
    batches: Iterable[list[Item]],
    fields: Sequence[str],
    root: str,
    dry_run: bool,
) -> dict[str, Any]:
    count = total_size = 0
    with Delivery(run, targets, leading=fields) as delivery:
        delivery.check_sinks()
        file_lists = [file for file in delivery.files if file.target.kind == "txt"]
        for batch in batches:
            count += len(batch)
            total_size += sum([item.size or 0 for item in batch])
            if dry_run:
                continue
            for file in file_lists:
                paths = _file_paths(batch, root)
                file.write("".join([f"{path}\n" for path in paths]).encode())
                file.rows += len(paths)
            if len(file_lists) < len(targets):
                delivery.add(render(batch, fields, root))
        return {"count": count, "totalSize": total_size, "outputs": [] if dry_run else delivery.publish()}


def _file_paths(items: list[Item], root: str) -> list[str]:
    paths = [item.path[len(root) :] for item in items if item.size is not None]
    if broken := next(filter(re.compile(r"[\r\n]").search, paths), None):
        raise Failure(422, "NameHasLineBreak", f"A .txt list cannot hold the name {broken!r}. Use a .jsonl sink.")
    return paths
