"""The target that `factotum.read` puts in a request. JSON cannot name it."""

from typing import Any

from pydantic import PrivateAttr

from factotum.contracts.format import Form
from factotum.contracts.sink import PublishTurn, Sink, SinkTraits, WriteOptions
from factotum.core.request.model import Model
from factotum.core.run import Run


class ReaderTarget(Model):
    """A reader of Arrow batches, in the caller's process."""

    _published: list[Any] = PrivateAttr(default_factory=list)  # a list, so that copies of the request share it

    @property
    def traits(self) -> SinkTraits:
        return SinkTraits(Form.TABLE, PublishTurn.LATE, needs_types=True)

    @property
    def destination(self) -> dict[str, Any]:
        return {}

    def check_takes_changes(self) -> None:
        raise ValueError(
            "read cannot be incremental, since changes that you read and did not store would never come again. "
            "Leave out incremental, or use run with a sink"
        )

    def open(self, run: Run, options: WriteOptions) -> Sink:
        from factotum.sinks.reader.sink import ReaderSink  # it imports Arrow

        return ReaderSink(run, self._published.append)

    def take_reader(self) -> Any:
        """Return the reader, or None if none was published. The target lets go of it, so that dropping it frees it."""
        return self._published.pop() if self._published else None
