"""Incremental loads of files: each new or changed file is loaded once, and no rows are doubled or lost."""

import uuid

import pytest

from sandbox.server import Response
from sandbox.sharepoint import HOST
from tests.file_support import xlsx
from tests.operations.test_export_files import FOLDER, PATH_COLUMN
from tests.support import EACH_DATABASE, saves_state
from tests.table_support import advice

pytestmark = pytest.mark.many_runs
HR_FOLDER = FOLDER.replace("Finance", "HR")


@pytest.fixture
def db(request, empty_database):
    """SQLite unless a test names a database, since these rules are the same in all of them."""
    return empty_database(getattr(request, "param", "sqlite"))


def append(db):
    return db.sink("append", autoCreate=True)


def upsert(db, **more):
    return db.sink("upsert", keys="id", autoCreate=True, **more)


def ids(db):
    return [one for (one,) in held(db, "id")]


class Nights:
    """An incremental load, run again and again."""

    def __init__(self, app, request):
        self.app, self.request, self.count = app, request | {"incremental": True}, 0
        self.name = uuid.uuid4().hex  # the host storage outlives each test, and would replay a runId that it has seen

    def next(self, **options):
        self.count += 1
        return self.request | {"runId": f"{self.name}-{self.count}"} | options

    def run(self, **options):
        return self.app.ok("ExportFiles", self.next(**options))

    def read(self, **options):
        return self.run(**options)["filesRead"]

    def fails(self, status=409, **options):
        """The code and the message."""
        response = self.app.post("ExportFiles", self.next(**options))
        assert response.status_code == status, response.text
        return "{code}: {message}".format(**response.json()["error"])


def held(db, *columns):
    return sorted(tuple(row[name] for name in columns) for row in db.reflected())


@pytest.mark.parametrize("db", EACH_DATABASE, indirect=True)
def test_an_append_gets_each_file_once_and_a_changed_one_replaces_its_rows(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"a.csv": "id\n1\n2\n", "A.csv": "id\n3\n"})
    assert (nights.read(), nights.read()) == (2, 0)
    files.put({"a.csv": "id\n4\n", "b.csv": "id\n5\n"})
    assert nights.read(modifiedDatetimeEnd="2001-01-01") == 0
    assert nights.read(wildcardFileName="*.csv") == 2
    assert held(db, "id", "file") == [("3", "in/A.csv"), ("4", "in/a.csv"), ("5", "in/b.csv")]
    files.put({"b.csv": "id\n"})
    assert (nights.read(minRows=0), nights.read(reset=True)) == (1, 3)
    assert held(db, "id") == [("3",), ("4",)]
    for name in lake.names():
        lake.client.delete_blob(name)
    assert nights.read(notFoundIsEmpty=True) == 0


def test_a_changed_file_is_red_where_its_rows_cannot_be_told(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)))
    files.put({"a.csv": "id\n1\n"})
    nights.read()
    files.put({"a.csv": "id\n2\n", "b.csv": "id\n3\n"})
    assert "in/a.csv changed" in nights.fails() and "$$FILEPATH" in nights.fails(**PATH_COLUMN)
    assert nights.read(exclude="a.csv", **PATH_COLUMN) == 1
    assert "in/a.csv changed" in nights.fails(**PATH_COLUMN)
    assert held(db, "id") == [("1",), ("3",)]


def test_an_edited_load_does_not_double_rows(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"a.csv": "id,v\n1,x\n"})
    nights.read()
    assert nights.read(columnDelimiter=",", columnTypes={"v": "string"}) == 0
    carry_on = advice(nights.fails(columns="id"))
    assert nights.read(columns="id", **carry_on) == 0
    assert nights.read(columns="id", reset=True, **carry_on) == 1
    assert held(db, "id") == [("1",)]


def test_a_run_that_dies_before_saving_its_state_loads_nothing_twice(app, files, lake, db, host_storage):
    nights = Nights(app, lake.at("in", sink=append(db)))
    for number in "12":
        files.put({f"{number}.csv": f"id\n{number}\n"})
        saves = []

        def die_after_the_commit(request, handle, number=number, saves=saves):
            saves += [request] if saves_state(request) and f"{number}.csv".encode() in request.body else []
            return Response(403) if request in saves else handle(request)

        host_storage.faults[:] = [die_after_the_commit]
        assert app.post("ExportFiles", nights.next()).status_code == 403
        host_storage.faults.clear()
        assert nights.read() == 0
    assert held(db, "id") == [("1",), ("2",)]


def test_changes_go_to_new_blobs(app, files, lake):
    nights = Nights(app, lake.at("in", sink=lake.file("out/{runId}.jsonl")))
    app.fails("ExportFiles", nights.next(), 404)
    for name in "ab":
        files.put({f"{name}.csv": f"id\n{name}\n"})
        nights.read()
    assert [lake.lines(f"out/{nights.name}-{n}.jsonl") for n in (2, 3)] == [[{"id": "a"}], [{"id": "b"}]]


@pytest.mark.parametrize("columns", [{}, PATH_COLUMN])
def test_a_file_that_moves_in_sharepoint_is_not_doubled(app, library, db, columns):
    nights = Nights(app, {"url": FOLDER, "sink": append(db)} | columns)
    library.put("Drop/a.csv", b"id\n1\n")
    assert (nights.read(), nights.read()) == (1, 0)
    library.move("Drop/a.csv", "Drop/Done/a.csv")
    library.put("Drop/a.csv", b"id\n2\n")
    nights.read()
    assert nights.read() == 0 and held(db, "id") == [("1",), ("2",)]
    if columns:
        library.put("Drop/Done/a.csv", b"id\n3\n")
        assert nights.read() == 1
        assert held(db, "id", "file") == [("2", "Drop/a.csv"), ("3", "Drop/Done/a.csv")]


def test_a_file_whose_rows_a_reset_deleted_comes_back(app, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": upsert(db, deleteMissing=True)})
    library.put("Drop/a.csv", b"id\n1\n")
    library.put("Drop/b.csv", b"id\n2\n")
    nights.read()
    library.move("Drop/b.csv", "Hold/b.csv")
    nights.read(reset=True)
    assert ids(db) == ["1"]
    library.move("Hold/b.csv", "Drop/b.csv")
    nights.read()
    assert ids(db) == ["1", "2"]


def test_one_reset_reads_each_folder_again(app, files, lake, db):
    nights = Nights(app, lake.at("in/a", sink=append(db)) | PATH_COLUMN)
    files.put({"a/1.csv": "id\n1\n", "b/2.csv": "id\n2\n"})
    nights.read(), nights.read(folderPath="in/b")
    db.run("DELETE FROM {T}")
    nights.read(reset=True)
    assert nights.read(folderPath="in/b") == 1
    assert ids(db) == ["1", "2"]


def test_a_reset_does_not_double_a_moved_file(app, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": append(db)} | PATH_COLUMN)
    library.put("Drop/a.csv", b"id\n1\n")
    nights.read()
    library.move("Drop/a.csv", "Drop/Done/a.csv")
    nights.read(reset=True)
    assert held(db, "id", "file") == [("1", "Drop/Done/a.csv")]


def test_two_sites_cannot_share_a_path_even_if_one_file_has_no_rows(app, sharepoint, library, db):
    hr, nights = (
        sharepoint.add_library(f"{HOST}/sites/HR"),
        Nights(app, {"url": FOLDER, "sink": append(db)} | PATH_COLUMN),
    )
    hr.put("Drop/a.csv", b"id\n")  # a template, not yet filled in
    hr.put("Drop/b.csv", b"id\nb\n")
    library.put("Drop/a.csv", b"id\nfin\n")
    nights.read(url=HR_FOLDER)
    message = nights.fails()
    assert message.startswith("AlreadyLoaded") and "'Drop/a.csv'" in message and "Rename a folder" in message
    library.move("Drop/a.csv", "Drop/Finance/a.csv")
    hr.put("Drop/a.csv", b"id\nhr\n")
    assert (nights.read(), nights.read(url=HR_FOLDER)) == (1, 1)
    assert ids(db) == ["b", "fin", "hr"]


def test_a_reset_does_not_let_two_sites_share_a_path(app, sharepoint, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": append(db)} | PATH_COLUMN)
    library.put("Drop/a.csv", b"id\nfin\n")
    sharepoint.add_library(f"{HOST}/sites/HR").put("Drop/a.csv", b"id\nhr\n")
    nights.read()
    message = nights.fails(url=HR_FOLDER, reset=True)
    assert message.startswith("AlreadyLoaded") and "Rename a folder" in message
    assert nights.read() == 0 and ids(db) == ["fin"]


def test_a_second_load_of_another_sheet_cannot_take_the_first_one_s_rows(app, files, lake, db):
    labels = {"file": "$$FILEPATH", "sheet": "$$SHEETNAME"}
    nights = Nights(app, lake.at("in", sink=append(db), additionalColumns=labels))
    files.put({"a.xlsx": xlsx({"N": [["id"], [1]], "S": [["id"], [2]]})})
    nights.read(sheetName="N")
    message = nights.fails(sheetName="S", reset=True)
    assert message.startswith("AlreadyLoaded") and "loadName" in message
    files.put({"a.xlsx": xlsx({"N": [["id"], [11]], "S": [["id"], [22]]})})
    assert nights.read(sheetName="N") == 1
    assert held(db, "id", "sheet") == [(11, "N")]


def test_in_an_incremental_upsert_the_later_name_wins(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=upsert(db), orderBy="name"))
    files.put({"01.csv": "id,v\n1,old\n2,tpyo\n", "02.csv": "id,v\n1,new\n"})
    nights.read()
    files.put({"01.csv": "id,v\n1,old\n2,typo\n"})
    assert nights.read() == 2
    assert held(db, "id", "v") == [("1", "new"), ("2", "typo")]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_char_path_column_does_not_double(app, files, lake, db):
    db.run("CREATE TABLE {T} (id int, file char(30))")
    nights = Nights(app, lake.at("in", sink=db.sink("append")) | PATH_COLUMN)
    for text in ("id\n1\n", "id\n2\n"):
        files.put({"a.csv": text})
        assert nights.read() == 1
    assert db.rows("id") == [(2,)]


def test_a_readme_or_an_error_text_is_refused_on_a_later_night(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"a.csv": "id\n1\n"})
    nights.read()
    files.put({"readme.txt": "Notes\nhello\n"})
    message = nights.fails(422)
    assert message.startswith("FilesDiffer: 'in/readme.txt'") and "exclude" in message
    files.put({"a.csv": "Service unavailable\n"})
    assert nights.fails(422, exclude="readme.txt").startswith("FilesDiffer: 'in/a.csv'")
    assert ids(db) == ["1"]


def test_a_load_that_was_edited_and_restored(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)))
    files.put({"1.csv": "id,v\n1,a\n"})
    nights.read()
    db.run("DELETE FROM {T}")
    files.put({"2.csv": "id,v\n2,a\n"})
    nights.read(columns=["id"], reset=True, **advice(nights.fails(columns=["id"])))
    assert nights.read() == 0
    assert ids(db) == ["1", "2"]


def test_a_renamed_sharepoint_file_is_not_delivered_again(app, library, lake):
    nights = Nights(app, {"url": FOLDER, "sink": lake.file("out/{runId}.jsonl")})
    library.put("Drop/a.csv", b"id\n1\n")
    nights.read()
    library.move("Drop/a.csv", "Drop/a done.csv")
    assert nights.read() == 0


def test_a_first_run_with_no_matching_file_is_red(app, files, lake, db):
    files.put({"a.csv": "id\n1\n"})
    nights = Nights(app, lake.at("in", sink=append(db)))
    assert nights.fails(404, wildcardFileName="*.xslx").startswith("NoMatchingFile")
