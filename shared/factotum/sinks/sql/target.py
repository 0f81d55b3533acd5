"""The target that names a SQL table in a request."""

from factotum.contracts.sink import Sink, WriteOptions
from factotum.core.run import Run
from factotum.sinks.sql.settings import SqlTableSettings


class TableTarget(SqlTableSettings):
    """A table in a SQL database."""

    def open(self, run: Run, options: WriteOptions) -> Sink:
        from factotum.sinks.sql.sink import SqlSink  # only a request with a table pays for importing SQLAlchemy

        return SqlSink(run, self, options)
