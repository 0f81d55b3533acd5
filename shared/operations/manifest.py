"""A listing written to blobs."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from shared.core.errors import Failure
from shared.core.run import Run
from shared.core.storage import open_container
from shared.sinks.blob import BlobWriter
from shared.sinks.targets import BlobTarget
from shared.sources.listing.items import Item, render


def write_manifests(
    run: Run,
    targets: Sequence[BlobTarget],
    batches: Iterable[list[Item]],
    fields: Sequence[str],
    root: str,
    dry_run: bool,
) -> dict[str, Any]:
    count = total_size = 0
    with contextlib.ExitStack() as stack:
        writers = [
            stack.enter_context(
                BlobWriter(
                    run, open_container(t.storage_account, t.container), t.resolve(run), "text/plain; charset=utf-8"
                )
            )
            for t in targets
        ]
        for writer in writers:
            writer.current()
        for batch in batches:
            count += len(batch)
            total_size += sum(item.size or 0 for item in batch)
            for target, writer in zip(targets, writers, strict=True):
                if dry_run:
                    continue
                if target.format == "txt":
                    writer.write(_file_list(batch, root))
                else:
                    writer.write(b"".join([orjson.dumps(row) + b"\n" for row in render(batch, fields, root)]))
        if not dry_run:
            for writer in writers:
                writer.finish()
            for writer in writers:
                writer.publish()
                run.published.append(writer.describe())
    return {"count": count, "totalSize": total_size, "outputs": run.published}


def _file_list(items: list[Item], root: str) -> bytes:
    paths = [item.path[len(root) :] for item in items if item.size is not None]
    if broken := next(filter(re.compile(r"[\r\n]").search, paths), None):
        raise Failure(422, "NameHasLineBreak", f"A .txt list cannot hold the name {broken!r}. Use a .jsonl sink.")
    return "".join([f"{path}\n" for path in paths]).encode()
