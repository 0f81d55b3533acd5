"""Files that come empty, again, late, or under a name that was used before, and folders that are more than folders."""

import time

import pytest

from tests.operations.test_export_files import FOLDER, PATH_COLUMN
from tests.operations.test_export_files_incremental import Nights, append, held, ids, upsert
from tests.operations.test_export_files_incremental import db as db

pytestmark = [pytest.mark.many_runs, pytest.mark.slow]
ARCHIVE = {"afterLoad": {"moveTo": "done"}}


@pytest.mark.parametrize("name", ["b.csv", "b.json", "b.xml"])
def test_a_file_of_zero_bytes_is_red(files, name):
    assert f"'in/{name}'" in files.fails({"a.csv": "id\n1\n", name: ""})


def test_a_sender_may_say_no_rows_with_zero_bytes(files):
    folder = {"a.csv": "id\n1\n", "b.csv": "", "c.jsonl": ""}
    assert '"allow": ["EmptyFile"]' in files.fails(folder)
    assert files.rows(folder, allow=["EmptyFile"]) == [{"id": "1"}]


@pytest.mark.parametrize(("text", "code"), [("", "EmptyFile"), ("id\n", "TooFewRows")])
def test_a_file_with_no_rows_takes_none_away(app, files, lake, db, text, code):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"a.csv": "id\n1\n"})
    nights.read()
    files.put({"a.csv": text, "b.csv": "id\n2\n"})
    assert nights.fails(422).startswith(f"{code}: 'in/a.csv'")
    assert '"minRows": 0' in nights.fails(422, allow=["EmptyFile"]) and ids(db) == ["1"]
    nights.read(allow=["EmptyFile"], minRows=0)
    assert ids(db) == ["2"]


@pytest.mark.parametrize("padding", [0, 3000])
def test_the_same_bytes_again_are_unchanged(app, files, lake, db, padding):
    nights = Nights(app, lake.at("in", sink=append(db), columns="id"))
    rows = f"1,{'x' * 1000}\n" * padding
    files.put({"a.csv": f"id,v\n{rows}1,a\n"})
    nights.read()
    files.put({"a.csv": f"id,v\n{rows}1,a\n", "b.csv": "id,v\n2,b\n"})
    assert [(file["path"], file["status"]) for file in nights.run()["files"]] == [
        ("in/a.csv", "skipped"),
        ("in/b.csv", "loaded"),
    ]
    lake.client.get_blob_client("in/a.csv").set_blob_metadata({"scanned": "yes"})
    assert (nights.read(), nights.run()["files"], len(ids(db))) == (0, [], padding + 2)
    files.put({"a.csv": f"id,v\n{rows}1,b\n"})
    assert nights.fails().startswith("FileChanged")


def test_the_same_bytes_again_in_sharepoint_are_unchanged(app, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": append(db)})
    library.put("Drop/a.csv", b"id\n1\n")
    nights.read()
    library.put("Drop/a.csv", b"id\n1\n")
    assert nights.read() == 0
    library.remove("Drop/a.csv"), library.put("Drop/a.csv", b"id\n1\n")
    assert (nights.read(), nights.read(), ids(db)) == (0, 0, ["1"])


def test_a_file_that_is_sent_again_keeps_its_place_in_time(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=upsert(db), orderBy="lastModified"))
    files.put({"a.csv": "id,v\n1,old\n"})
    nights.read()
    time.sleep(1.1)
    files.put({"b.csv": "id,v\n1,new\n"})
    time.sleep(1.1)
    files.put({"a.csv": "id,v\n1,old\n"})
    assert (nights.read(), held(db, "v")) == (1, [("new",)])


@pytest.mark.parametrize("moved", ["done/a.csv", "done/a_20260101.csv"])
def test_a_loaded_blob_that_someone_moves_is_red(app, files, lake, db, moved):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"a.csv": "id\n1\n"})
    nights.read()
    files.put({moved: "id\n1\n", "b.csv": "id\n2\n"})
    lake.client.delete_blob("in/a.csv")
    message = nights.fails()
    assert message.startswith("FileRepeated") and "exclude" in message and "afterLoad" in message
    assert (nights.read(exclude="done"), ids(db)) == (1, ["1", "2"])
    assert (nights.read(allow=["FileRepeated"]), ids(db)) == (1, ["1", "1", "2"])


def test_days_with_the_same_bytes_are_each_loaded(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)))
    for day in ("mon", "tue"):
        files.put({f"{day}/stock.csv": "id\n1\n"})
        assert nights.read(folderPath=f"in/{day}") == 1


@pytest.mark.parametrize("others", [{}, {".keep": ""}], ids=["the folder goes too", "the folder stays"])
@pytest.mark.parametrize(("fix", "rows"), [(ARCHIVE, ["1", "2"]), ({"allow": ["NameReused"]}, ["2"])])
def test_a_name_that_comes_back_does_not_erase_the_earlier_rows(app, files, lake, db, others, fix, rows):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"sales.csv": "id\n1\n"} | others)
    nights.read()
    lake.client.delete_blob("in/sales.csv")
    assert app.post("ExportFiles", nights.next()).status_code == (200 if others else 404)
    files.put({"sales.csv": "id\n2\n"})
    message = nights.fails()
    assert message.startswith("NameReused") and "afterLoad" in message and ids(db) == ["1"]
    assert (nights.read(**fix), nights.read(**fix), ids(db)) == (1, 0, rows)


def test_a_name_that_comes_back_in_sharepoint_is_red(app, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": append(db)} | PATH_COLUMN)
    library.put("Drop/sales.csv", b"id\n1\n")
    nights.read()
    library.remove("Drop/sales.csv")
    nights.read()
    library.put("Drop/sales.csv", b"id\n2\n")
    assert nights.fails().startswith("NameReused") and ids(db) == ["1"]


def test_a_file_that_was_only_filtered_out_is_not_gone(app, files, lake, db):
    nights = Nights(app, lake.at("in", sink=append(db)) | PATH_COLUMN)
    files.put({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    for narrowed in ({}, {"exclude": "a.csv"}, {"fileName": "b.csv"}, {"top": 1, "orderBy": "name desc"}):
        nights.read(**narrowed)
    files.put({"a.csv": "id\n3\n"})
    assert (nights.read(), ids(db)) == (1, ["2", "3"])


@pytest.mark.parametrize("options", [{}, ARCHIVE])
def test_a_misspelt_folder_is_a_404_on_any_night(app, files, lake, db, options):
    nights = Nights(app, lake.at("in", sink=append(db)) | options)
    files.put({"a.csv": "id\n1\n"})
    nights.read()
    message = nights.fails(404, folderPath="inn")
    assert message.startswith("PathNotFound") and "notFoundIsEmpty" in message
    assert nights.read(folderPath="inn", notFoundIsEmpty=True) == nights.read() == 0


def test_a_renamed_sharepoint_folder_is_a_404(app, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": append(db)} | PATH_COLUMN)
    library.put("Drop/a.csv", b"id\n1\n")
    nights.read()
    library.move("Drop", "Inbox")
    assert nights.fails(404).startswith("PathNotFound")


@pytest.mark.parametrize(("order", "counts", "loaded"), [("name", [2, 1, 0], "123"), ("name desc", [2, 0, 0], "23")])
def test_top_takes_the_next_files_or_only_the_newest(app, files, lake, db, order, counts, loaded):
    nights = Nights(app, lake.at("in", sink=append(db), top=2, orderBy=order))
    files.put({f"{n}.csv": f"id\n{n}\n" for n in "123"})
    assert ([nights.read() for _ in counts], ids(db)) == (counts, list(loaded))


@pytest.mark.parametrize("archive", [{}, ARCHIVE])
@pytest.mark.parametrize("narrowed", [{}, {"wildcardFileName": "2*"}, {"top": 1}, {"fileName": "2.csv"}])
def test_a_late_file_never_undoes_a_later_one(app, files, lake, db, archive, narrowed):
    nights = Nights(app, lake.at("in", sink=upsert(db), orderBy="name") | archive | PATH_COLUMN)
    files.put({"1.csv": "id,v\n1,a\n", "3.csv": "id,v\n1,c\n"})
    nights.read()
    files.put({"2.csv": "id,v\n1,b\n2,b\n"})
    assert [file["status"] for file in nights.run(**narrowed)["files"]] == ["loaded", "reloaded"]
    folder = "done" if archive else "in"
    assert held(db, "id", "v", "file") == [("1", "c", f"{folder}/3.csv"), ("2", "b", f"{folder}/2.csv")]
    assert nights.read() == 0


@pytest.mark.parametrize(("fix", "winner"), [("put back", "c"), ("allow", "b")])
def test_a_late_file_is_red_if_a_later_one_is_gone(app, files, lake, db, fix, winner):
    nights = Nights(app, lake.at("in", sink=upsert(db), orderBy="name"))
    files.put({"3.csv": "id,v\n1,c\n"})
    nights.read()
    lake.client.delete_blob("in/3.csv")
    files.put({"2.csv": "id,v\n1,b\n"})
    assert nights.fails().startswith("LateFile: 'in/2.csv' comes before 'in/3.csv'")
    files.put({"3.csv": "id,v\n1,c\n"} if fix == "put back" else {})
    nights.read(allow=["LateFile"] if fix == "allow" else [])
    assert held(db, "v") == [(winner,)]


def test_a_late_file_in_sharepoint_needs_the_later_ones_listed(app, library, db):
    nights = Nights(app, {"url": FOLDER, "sink": upsert(db), "orderBy": "name"})
    library.put("Drop/3.csv", b"id,v\n1,c\n")
    nights.read()
    library.put("Drop/2.csv", b"id,v\n1,b\n")
    assert nights.fails(wildcardFileName="2*").startswith("LateFile")
    assert (nights.read(), held(db, "v")) == (2, [("c",)])


def test_a_sink_that_is_one_of_the_inputs_is_red(files, lake):
    folder = {"a.csv": "id\n1\n", "all.csv": "id\n2\n"}
    assert "'in/all.csv' is both an input and a sink" in files.fails(folder, 400, sink="in/all.csv")
    assert lake.read("in/all.csv") == b"id\n2\n"
    assert files.ok(folder, "in/both.csv") == b"id\r\n1\r\n2\r\n"


def test_partition_folders_are_columns(files):
    folder = {
        "country=DE/city=K%C3%B6ln/a.csv": "id\n1\n",
        "country=FR/city=__HIVE_DEFAULT_PARTITION__/old/b.json": '[{"id": "2"}]',
        "country=NO/city=Oslo/c.csv": "id,Country\n3,Norway\n",
    }
    cologne = {"id": "1", "country": "DE", "city": "Köln"}
    assert files.rows(folder) == [
        cologne,
        {"id": "2", "country": "FR", "city": None},
        {"id": "3", "country": "Norway", "city": "Oslo"},
    ]
    assert files.rows(folder, folderPath="in/country=DE") == [{"id": "1", "city": "Köln"}]
    assert files.rows(folder, folderPath="in/country=DE", partitionRootPath="in") == [cologne]
    assert "partitionRootPath" in files.fails(folder, 400, partitionRootPath="in/country=DE")


def test_a_table_without_the_partition_column_still_loads(files, db):
    db.run("CREATE TABLE {T} (id int)")
    files.ok({"country=DE/a.csv": "id\n1\n"}, db.sink("replace"))
    assert db.rows() == [(1,)] and "country" in str(files.reply)
