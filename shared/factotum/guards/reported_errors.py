"""Fails a read when an API reports an error or a partial result with status 200."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from factotum.clients.api import Call
from factotum.clients.slots import values_sent
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.run import Run
from factotum.core.text import exact
from factotum.core.text.paths import JsonLocation, value_at
from factotum.core.text.words import as_count, as_flag, normalized, words_in
from factotum.guards import vocabulary
from factotum.guards.envelope import (
    are_wrappers,
    holds_no_data,
    is_blank,
    is_response_metadata,
    own_fields,
    wrappers_in,
)
from factotum.guards.xml_envelope import envelope_elements

_STATUS_FILTER_WORD = re.compile("stat|code|result")
_XML_FAILED_STATUS = re.compile(r"(?i)\s*(error|fatal|(partial)?fail(ed|ure)?)\b")


def _report(run: Run, what: str, problem: Any) -> None:
    said = run.secrets.quote(run.secrets.redact(exact.as_text(problem))[:500])
    message = f"{what} came with status 200, but reports a problem: {said}. Fix that and repeat the call."
    run.report.fail_unless_allowed(Failure(Code.SOURCE_REPORTED_ERROR, message))


def refuse_reported_error(run: Run, call: Call, body: Any, what: str, *, has_rows: bool) -> None:
    """Fail if the envelope has an error, a bad status, or a flag that marks the result as partial."""
    for holder in _status_holders(body):
        if problem := next((key for key, value in holder.items() if _is_problem(call, key, value, has_rows)), None):
            _report(run, what, {key: value for key, value in holder.items() if key == problem or _explains(key, value)})


def refuse_error_on_path(run: Run, body: Any, keys: JsonLocation, what: str) -> None:
    """Fail if a wrapper, or an object with no data on the path to the records, reports an error."""
    on_path = [holder for depth in range(1, len(keys)) if _is_only_an_envelope(holder := value_at(body, keys[:depth]))]
    wrappers = [wrapper for _, wrapper in wrappers_in(body)]
    for holder in on_path + wrappers:
        # In a wrapper, a flag such as `partial` is a sign of more, which paging may settle.
        is_cut = not are_wrappers([holder]) and any(map(_says_incomplete, holder, holder.values()))
        if is_cut or any(map(_says_failed, holder, holder.values())):
            _report(
                run,
                what,
                {key: value for key, value in holder.items() if not isinstance(value, list) or _explains(key, value)},
            )


def _is_only_an_envelope(holder: Any) -> bool:
    members = holder.items() if isinstance(holder, dict) else ()
    return bool(members) and holds_no_data({key: value for key, value in members if not _says_incomplete(key, value)})


def refuse_error_as_record(run: Run, call: Call, record: dict[str, Any], what: str) -> None:
    """Fail if a lone record reports an error and has no data. What only repeats the request, such as an id, is no data."""
    asked = {*map(unquote, urlsplit(call.url).path.split("/")), *(str(value) for _, value in values_sent(call))}
    data = [
        name
        for name in own_fields(record)
        if record[name] is not None and str(record[name]) not in asked and not _is_part_of_an_error(name)
    ]
    data += [
        name for name, value in record.items() if value and isinstance(value, list) and not _is_part_of_an_error(name)
    ]
    if not data and any(_says_failed(key, value) or _is_error_status(key, value) for key, value in record.items()):
        _report(run, what, record)


def _is_part_of_an_error(key: str) -> bool:
    name = normalized(key)
    return bool(
        _is_status_name(key) or vocabulary.ERROR_FIELD.fullmatch(name) or vocabulary.ERROR_DETAIL.fullmatch(name)
    )


def _says_failed(key: str, value: Any) -> bool:
    name = normalized(key)
    if vocabulary.ERROR_FIELD.fullmatch(name):
        return not is_blank(value)
    return name in vocabulary.OK_FLAGS and as_flag(value) is False


def _says_incomplete(key: str, value: Any) -> bool:
    return bool(vocabulary.INCOMPLETE_FLAG.fullmatch(normalized(key))) and as_flag(value) is True


def _is_error_status(key: str, value: Any) -> bool:
    return bool(vocabulary.STATUS_FIELD.fullmatch(normalized(key))) and str(value).lower() == "error"


def refuse_error_as_rows(run: Run, columns: list[str], rows: list[Any], what: str) -> None:
    """Fail if CSV or JSON Lines has an error in place of the header or as the last row, having no envelope."""
    last = rows[-1] if rows and isinstance(rows[-1], dict) else {}
    is_an_error_row = any(
        vocabulary.ERROR_FIELD.fullmatch(normalized(key)) and not is_blank(value) for key, value in last.items()
    )
    line = ", ".join(columns)
    may_be_a_sentence = not rows and len(columns) < 3 and " " in line
    is_a_message = may_be_a_sentence and (vocabulary.FAILURE_WORDS.search(line) or len(line.split()) > 6)
    if is_a_message or (is_an_error_row and is_only_status(last) and (len(rows) == 1 or not columns)):
        _report(run, what, last or line)


def is_only_status(row: Any) -> bool:
    """Tell whether a row is an object that has a status, a message or an error, and no other field."""
    members = row.items() if isinstance(row, dict) else ()
    return bool(members) and all(_explains(key, value) or _is_status_name(key) for key, value in members)


def statuses_in(body: Any) -> dict[str, str]:
    """Return the members that say how the request went."""
    return {
        key: exact.as_text(value)
        for holder in _status_holders(body)
        for key, value in holder.items()
        if (isinstance(value, str | int) and _is_status_name(key)) or (key == "warnings" and value)
    }


def _is_status_name(key: str) -> bool:
    name = normalized(key)
    return bool(vocabulary.STATUS_FIELD.fullmatch(name) or vocabulary.MESSAGE_FIELD.fullmatch(name))


def refuse_changed_status(run: Run, usual: dict[str, str], body: Any, what: str) -> None:
    """Fail if a page with no records has a status that the pages with records did not have."""
    changed = {key: value for key, value in statuses_in(body).items() if value and value != usual.get(key)}
    texts = [value.replace("_", " ") for value in changed.values()]
    is_stripped = bool(usual) and body == {}
    if (changed or is_stripped) and not any(vocabulary.END_WORDS.search(text) or is_blank(text) for text in texts):
        said = run.secrets.quote(run.secrets.redact(exact.as_text(changed))[:500])
        message = f"{what} has no records, and its status differs from that of earlier pages: {said}. Fix that and repeat the call."
        run.report.fail_unless_allowed(Failure(Code.SOURCE_REPORTED_ERROR, message))


def codes_in(body: Any) -> dict[str, str]:
    """Return the statuses of a response that are not messages."""
    return {
        key: value for key, value in statuses_in(body).items() if vocabulary.STATUS_FIELD.fullmatch(normalized(key))
    }


def refuse_changed_code(run: Run, usual: dict[str, str], body: Any, what: str) -> None:
    """Fail if a first page with no records has another code than the answers with records had, in any run."""
    if any(usual.get(key, code) != code for key, code in codes_in(body).items()):
        refuse_changed_status(run, usual, body, what)


def _status_holders(body: Any) -> Iterator[dict[str, Any]]:
    if isinstance(body, dict):
        yield body
        for key, value in body.items():
            if isinstance(value, dict) and vocabulary.STATUS_HOLDER.fullmatch(normalized(key)) and "id" not in value:
                yield value


def _explains(key: str, value: Any) -> bool:
    return bool(vocabulary.ERROR_FIELD.fullmatch(normalized(key))) or _is_message(key, value)


def _is_message(key: str, value: Any) -> bool:
    return isinstance(value, str) and bool(vocabulary.MESSAGE_FIELD.fullmatch(normalized(key)))


def _is_problem(call: Call, key: str, value: Any, has_rows: bool) -> bool:
    name = normalized(key)
    if _says_failed(key, value) or _says_incomplete(key, value):
        return True
    if name in vocabulary.FINISHED_FLAGS:
        return as_flag(value) is False
    if name == "shards" and isinstance(value, dict):
        return bool(as_count(value.get("failed")))
    if vocabulary.STATUS_FIELD.fullmatch(name) and isinstance(value, str | int):
        is_http_error = 400 <= (as_count(value) or 0) <= 599 and name != "result"
        status = normalized(str(value))
        is_bad = is_http_error or vocabulary.BAD_STATUS.fullmatch(status) or vocabulary.UNDER_WAY.fullmatch(status)
        return bool(is_bad) and not _echoes_a_filter(call, value)
    # Beside rows, a message is most likely a notice. With no rows, it says why they are missing.
    return not has_rows and _is_message(key, value) and bool(vocabulary.FAILURE_WORDS.search(value))


def _echoes_a_filter(call: Call, value: str | int) -> bool:
    """Tell whether a status only repeats the request, as when ?status=failed gets "status": "failed"."""
    filters = [sent for slot, sent in values_sent(call) if _STATUS_FILTER_WORD.search(slot.name.lower())]
    in_path = urlsplit(call.url).path.split("/") if isinstance(value, str) and not value.isdecimal() else []
    return any(str(sent).lower() == str(value).lower() for sent in filters + in_path)


def refuse_xml_error(run: Run, call: Call, body: Any, records: JsonLocation | None, what: str) -> None:
    """Fail if any element around the records reports an error. `records` is None if the page has no records."""
    envelopes, remarks = list(envelope_elements(body, records)), []
    if records and vocabulary.XML_REMARKS.fullmatch(normalized(str(records[-1]))):  # the "records" may be the error
        found = value_at(body, records)
        entries = [entry for entry in (found if isinstance(found, list) else [found]) if isinstance(entry, dict)]
        remarks = [entry for entry in entries if len(own_fields(entry)) < 2 and "id" not in entry]
    for holder in envelopes + remarks:
        if any(_is_xml_problem(name, value, bool(records)) for name, value in holder.items()):
            _report(run, what, holder)
            break
    for holder in envelopes:
        texts = {name: value for name, value in holder.items() if isinstance(value, str)}
        refuse_reported_error(run, call, texts, what, has_rows=bool(records))


def _is_xml_problem(name: str, value: Any, has_rows: bool) -> bool:
    if vocabulary.XML_ERROR.fullmatch(normalized(name)) and normalized(name) != "default":
        return not is_blank(value)
    if not isinstance(value, str):
        return False
    if not vocabulary.XML_STATUS_WORDS.isdisjoint(words_in(name)[-1:]) and _XML_FAILED_STATUS.match(value):
        return True
    is_a_message = (is_response_metadata(name) or name == "text") and " " in value
    return not has_rows and is_a_message and bool(vocabulary.FAILURE_WORDS.search(value))


def is_job_problem(name: str, value: Any) -> bool:
    """Tell whether a field of a job's status reports an error, or more results than the status links to."""
    if vocabulary.ERROR_FIELD.fullmatch(name) or vocabulary.JOB_NEXT_PART.fullmatch(name):
        return not is_blank(value)
    if name in vocabulary.OK_FLAGS:
        return as_flag(value) is False
    is_cut_flag = vocabulary.INCOMPLETE_FLAG.fullmatch(name) or vocabulary.JOB_CUT_FLAG.fullmatch(name)
    return bool(is_cut_flag and as_flag(value))
