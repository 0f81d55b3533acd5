"""Advice for the keys that people bring from ADF and other tools, where it depends on the key's value.

A function in a model's `key_advice` takes the key, and returns its advice, or "" to leave the key to the synonyms.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from factotum.core.advice import Advice, Derived, Fix, Moved, suggest, suggest_as
from factotum.core.request import examples
from factotum.core.request.spelling import normalized_name

LEAVE_OUT = suggest_as("Leave that out.")
# The fix of such advice moves the unknown key into the sink.
IN_FILE_SINK = suggest_as(f"That goes in the sink: {examples.BLOB_SINK}", sink={})
IN_TABLE_SINK = suggest_as(
    f"A table is a sink: {examples.TABLE_SINK}. The setting SQL_CONNECTION_DW holds the connection string.", sink={}
)
NO_CODEC = suggest_as(
    "leave out compressionCodec. Parquet and xlsx are always compressed, and other files if their names end in .gz",
    compressionCodec=None,
)
CSV_NAME = re.compile(r"(?i)(^|\.)(csv|tsv|txt|delimitedtext)(\.gz)?$")  # of a file or a format
_FORMAT_BY_TYPE = {"delimitedtext": "csv", "parquet": "parquet", "json": "json", "excel": "xlsx"}
_OFF = ("", "none", "false", "[]")
_EMPTIES_A_TABLE = re.compile(
    r"(?is)\s*(?:truncate\s+table|delete\s+from)\s+([\w.\[\]\"]+)"
    r"(?:\s+where\s+\[?(?P<column>[^\W\d]\w*)\]?\s*=\s*(?:N?'(?P<text>[^'{}]+)'|(?P<number>\d{1,15})))?[\s;]*"
)
_STEP_OF_PATH = re.compile(r"\['([\w -]+)'\]")
_AFTERWARDS = "Load a staging table, and then run the SQL in the pipeline's next activity"
# By a pattern of the names that ask for it: what the app cannot do, and what to do instead.
_NOT_SUPPORTED = {
    "storedproc|sproc|^proc(edure)?(name)?$|sqlwritertabletype": ("A stored procedure", _AFTERWARDS),
    "^(pre|post)(copy)?(script|sql)|^script$": (
        "A script",
        '"writeBehavior": "replace" empties a table, and with "replaceWhere": {"region": "EU"} only a part of it. '
        "Run other SQL in a Script activity",
    ),
    "^(max)?rowsperfile|^maxfilesize|^filenameprefix": (
        "Splitting the output into several files",
        "Leave that out to write one file, or write a Delta table with partitionBy",
    ),
    "^s?ftp|^amazons3|^s3|^gs$": (
        "SFTP, FTP or another cloud's storage",
        "Let a Copy activity put the files in Blob Storage, and read them there",
    ),
    "^avro|^orc($|sink|source|format|read|write)": (
        "Avro or ORC",
        "Use Parquet, CSV or JSON. CopyFiles copies any file unchanged",
    ),
    "^join|^lookup|^transform|^derived|^aggregat|^groupby|^pivot|^expression|^dataflow": (
        "A join or a transform",
        f"{_AFTERWARDS}. Here, columns picks and renames, columnTypes casts, and where filters",
    ),
    "^(send)?e?mail|smtp|^notif|^alert|webhook|^callback|^on(success|failure)": (
        "An e-mail or a notification",
        "Send it from the pipeline's next activity, or set an alert on the app's log",
    ),
    "proxy|^connectvia|integrationruntime": (
        "A proxy or an integration runtime",
        "To reach a private network, join the app to a virtual network",
    ),
    "^(max)?retr(y|ies)|timeout|^backoff|^policy$": (
        "A retry or a timeout for one request",
        LEAVE_OUT + ' The app retries by itself, and has settings for its waits. For long work, give "async": true',
    ),
}


class GivenKey(NamedTuple):
    """An unknown key, in the object that has it."""

    typed: str
    parent: Mapping[str, Any]

    @property
    def value(self) -> Any:
        return self.parent[self.typed]

    @property
    def word(self) -> str:
        """The value, for comparing with a word such as `autoCreate` or `true` in any spelling."""
        return normalized_name(str(self.value)[:100])

    @property
    def is_off(self) -> bool:
        return self.word in _OFF

    def beside(self, *names: str) -> Any:
        """Return the value of the first of these keys that the same object has, or None."""
        values = {normalized_name(key): value for key, value in self.parent.items() if value}
        return next((values[name] for name in map(normalized_name, names) if name in values), None)


KeyAdvice = str | Callable[[GivenKey], str]
AdviceByKeys = Mapping[str, KeyAdvice]  # the keys that need the same advice are separated by spaces


def not_supported(name: Any) -> str:
    """Return what to do instead, if a key, a format or a URL's scheme asks for something that the app cannot do. Else ""."""
    name = normalized_name(str(name)[:100])
    found = (said for pattern, said in _NOT_SUPPORTED.items() if re.search(pattern, name))
    return next((f"{what} is not supported. " + instead for what, instead in found), "")


def scheme_not_supported(url: str) -> str:
    scheme, has_one, _ = url.partition("://")
    return has_one and not_supported(scheme)


def by_value(otherwise: str = "", **advice: str) -> KeyAdvice:
    """Choose advice by a key's value, which is named in lower case. A key that is switched off can be left out."""
    return lambda key: advice.get(key.word) or (LEAVE_OUT if key.is_off else otherwise)


def for_type(advice: str) -> KeyAdvice:
    """Give some advice for ADF's `type`, unless it names a connector or a format that the app lacks."""
    return lambda key: not_supported(key.value) or advice


def in_sink_if_flat(key: GivenKey) -> str:
    """Move a key that a source could have too, if the sink's other keys are beside it."""
    return IN_FILE_SINK if key.beside("container", "fileSystem", "fileName") else ""


def in_sink_if_a_file(key: GivenKey) -> str:
    """Move a path that names a file, if the sink's other keys are beside it and name none."""
    is_file = re.search(r"(?i)\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|gz)$", str(key.value))
    return in_sink_if_flat(key) if is_file and not key.beside("fileName") else ""


def for_type_of_file(key: GivenKey) -> str:
    """Turn the `type` of ADF's sink or dataset into `format`."""
    named = _FORMAT_BY_TYPE.get(key.word.removesuffix("sink"))
    if not named:
        return not_supported(key.value) or LEAVE_OUT
    if key.beside("format") or (named == "json" and re.search(r"(?i)\.(jsonl|ndjson)\b", str(key.parent))):
        return LEAVE_OUT + " The sink names its format already."
    return "Give " + suggest(format=named)


def for_library(key: GivenKey) -> str:
    """Put a library's name at the start of `folderPath`."""
    text = "Start folderPath with the library's name."
    others = [typed for typed in key.parent if normalized_name(typed) in ("folderpath", "folder", "path")]
    parts = [key.value, *(key.parent[typed] for typed in others)]
    if others[1:] or not all(isinstance(part, str) for part in parts):
        return text
    path = "/".join(part.strip("/") for part in parts if part)
    return Advice(text, Fix(dict.fromkeys(others) | {"folderPath": Derived(path)})) if others else ""


def for_filter(key: GivenKey) -> str:
    """Take a filter as `wildcardFileName`, if it is a glob."""
    is_glob = re.fullmatch(r"[\w.-]*\*[\w.*-]*", str(key.value))
    return suggest_as("Give a glob as wildcardFileName.", wildcardFileName=Moved((key.typed,))) if is_glob else ""


def for_sink_url(key: GivenKey) -> str:
    """Make a bare URL the sink's `url`."""
    is_url = isinstance(key.value, str) and "://" in key.value
    return suggest_as('Give it as "sink": {"url": …}', sink={"url": Moved((key.typed,))}) if is_url else ""


def for_sql_block(key: GivenKey) -> str:
    """Make a table the sink, or a second sink."""
    if not isinstance(key.value, dict):
        return f"To read a table or a query, call ExportSql. To write a table, give {examples.TABLE_SINK}"
    if isinstance(first := key.beside("sink"), dict):
        return suggest_as(f"A table is a sink too: {examples.TWO_SINKS}", sink=Derived([first, key.value]))
    return suggest_as(IN_TABLE_SINK.words, sink=Moved((key.typed,)))


def for_sql_in_a_query(key: GivenKey) -> str:
    """Tell a block that names the source from one that names the sink."""
    if not isinstance(key.value, dict):
        return ""
    return (
        for_sql_block(key)
        if key.beside("table", "tableName", "query", "sqlReaderQuery", "source")
        else one_level_up(key)
    )


def one_level_up(key: GivenKey, keeps_type: bool = False) -> str:
    """Lift the keys out of an object that groups them. ADF's `type` only names the group, so it is dropped."""
    lifted = {
        inner: Moved((key.typed, inner))
        for inner, value in key.value.items()
        if value is not None and (inner != "type" or keeps_type or not_supported(value))
    }
    return Advice("Give the keys inside it directly, one level up.", Fix(lifted))


def for_connection(otherwise: str) -> KeyAdvice:
    """Take a linked service's name as a connection's. A real connection string gets the advice `otherwise`."""

    def advise(key: GivenKey) -> str:
        name = key.value.get("referenceName") if isinstance(key.value, dict) else key.value
        is_name = isinstance(name, str) and re.fullmatch(r"[\w-]{1,100}", name) and not key.beside("connection")
        return suggest_as(otherwise, connection=Derived(name)) if is_name else otherwise

    return advise


def for_schema(key: GivenKey) -> str:
    """Join a schema to its table."""
    text, table = 'Give it with the table, as in "table": "dbo.Orders"', key.beside("table")
    if key.is_off:
        return LEAVE_OUT
    is_plain = isinstance(key.value, str) and isinstance(table, str) and "." not in key.value + table
    return suggest_as(text, table=Derived(f"{key.value}.{table}")) if is_plain else text


def for_emptying(key: GivenKey) -> str:
    """Replace the table, if a flag or a script only empties the sink's own table, or the rows with one value."""

    def bare(table: Any) -> str:
        return re.sub(r'[\[\]"]', "", str(table)).lower().removeprefix("dbo.")

    script = _EMPTIES_A_TABLE.fullmatch(str(key.value))
    empties = key.word == "true" or (script and bare(script[1]) == bare(key.beside("table")))
    if empties and not key.beside("schema", "schemaName", "keys", "upsertSettings", "replaceWhere"):
        if script and script["column"]:
            part = Derived({script["column"]: script["text"] or int(script["number"])})
            text = 'To replace only some rows, give "writeBehavior": "replace" and, for example, "replaceWhere": {"region": "EU"}'
            return suggest_as(text, writeBehavior="replace", replaceWhere=part)
        return "To empty the table first, in the same transaction, give " + suggest(writeBehavior="replace")
    return LEAVE_OUT if key.is_off else not_supported("script")


def for_relative_url(key: GivenKey) -> str:
    """Add a relative URL to the end of `url`, as ADF does."""
    text, base = "Give the whole address as url.", key.beside("url")
    if not (isinstance(base, str) and isinstance(key.value, str)) or "?" in base or "://" in key.value:
        return text
    slash = "" if key.value[:1] in "?" else "/"
    return suggest_as(text, url=Derived(base.rstrip("/") + slash + key.value.lstrip("/")))


def for_extensions(key: GivenKey) -> str:
    """Turn extensions into globs."""
    text = 'Pick files by a glob, as in "wildcardFileName": ["*.csv", "*.xlsx"]'
    given = key.value if isinstance(key.value, list) else str(key.value).split(",")
    globs = [f"*.{str(extension).strip().lstrip('*.')}" for extension in given]
    is_plain = globs and all(re.fullmatch(r"\*\.[\w.]+", glob) for glob in globs) and isinstance(key.value, str | list)
    return suggest_as(text, wildcardFileName=globs) if is_plain and not key.beside("wildcardFileName") else text


def for_translator(key: GivenKey) -> str:
    """Turn ADF's mappings into `columns` and `columnTypes`, if each maps a named field of the record."""
    text = f"Nested fields are flattened already. To pick or rename: {examples.COLUMNS}"
    translator = key.value if isinstance(key.value, dict) else {"mappings": key.value}
    records = translator.get("collectionReference")
    if translator.keys() - {"type", "mappings", "collectionReference", "typeConversion", "typeConversionSettings"}:
        return text
    columns, types = [], dict[str, Any]()
    for mapping in mappings if isinstance(mappings := translator.get("mappings", []), list) else [None]:
        match mapping:
            case {"source": {"name": str(source)}, "sink": {"name": str(name), **more}}:
                pass
            # Beside collectionReference, a path from $ is outside the record.
            case {"source": {"path": str(path)}, "sink": {"name": str(name), **more}} if not (records and "$" in path):
                source = _STEP_OF_PATH.sub(r".\1", path).lstrip("$.")
            case _:
                return text
        columns.append({"source": source, "name": name})
        types |= {name: more["type"]} if "type" in more else {}
    found = {"columns": columns, "columnTypes": types, "collectionReference": records}
    settings = {name: Derived(value) for name, value in found.items() if value}
    return text if key.beside(*settings) else Advice(text, Fix(settings))


_AS_IT_IS = "A copy keeps the folders, and replaces what has changed."
_IS_THE_DEFAULT = LEAVE_OUT + f" {_AS_IT_IS}"
_NO_OTHER_WAY = f"Another way to copy is not supported. {_AS_IT_IS} ExportFiles merges files into one."
FOR_A_COPY: dict[str, KeyAdvice] = {
    "copyBehavior": by_value(_NO_OTHER_WAY, preservehierarchy=_IS_THE_DEFAULT),
    "overwrite": by_value(_NO_OTHER_WAY, true=_IS_THE_DEFAULT, false=_NO_OTHER_WAY),
    "type": for_type(LEAVE_OUT),
    "sql table tableName connection": "A copy writes files. To load them into a table, call ExportFiles.",
}
