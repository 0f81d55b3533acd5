from datetime import date, datetime

import pytest

from sandbox.entra import Registration
from sandbox.sharepoint import HOST
from sandbox.tokens import TENANT
from tests.file_support import xlsx, zipped
from tests.formats.test_read_workbooks import TABLE
from tests.support import poll
from tests.table_support import on_one_database, parquet

FOLDER = f"https://{HOST}/sites/Finance/Shared Documents/Drop"
PATH_COLUMN = {"additionalColumns": {"file": "$$FILEPATH"}}


def ids(rows):
    return [row["id"] for row in rows]


def test_many_files_make_one_table(files):
    folder = {"a.csv": "Id,Name\n1,Ann\n", "x/b.csv": "name;ID;city\nBob;2;Oslo\n", "c.xlsx": xlsx([["ID", "empty"]])}
    assert files.ok(folder, "out.csv", **PATH_COLUMN).decode().splitlines() == [
        "Id,Name,empty,city,file",
        "1,Ann,,,in/a.csv",
        "2,Bob,,Oslo,in/x/b.csv",
    ]
    assert (files.reply["rowsRead"], files.reply["filesRead"]) == (2, 3)
    assert files.reply["found"] == [
        {"format": "csv", "columnDelimiter": ",", "skipLineCount": 0, "files": 1, "first": "in/a.csv"},
        {"format": "xlsx", "sheetName": "Data", "range": "A1", "files": 1, "first": "in/c.xlsx"},
        {"format": "csv", "columnDelimiter": ";", "skipLineCount": 0, "files": 1, "first": "in/x/b.csv"},
    ]


def test_filters_pick_the_files_and_litter_is_not_data(files):
    folder = {"a.csv": "id\n1\n", "b.csv": "id\n2\n", "~$b.xlsx": "x", "_SUCCESS": "", "old/c.csv": "id\n3\n"}
    assert ids(files.rows(folder)) == ["1", "2", "3"]
    assert ids(files.rows(folder, orderBy="name desc", top=1, recursive=False)) == ["2"]
    assert ids(files.rows(folder, fileName="a.csv")) == ["1"]
    assert "NoMatchingFile" in files.fails(folder, 404, wildcardFileName="*.xlsx")
    assert "PathNotFound" in files.fails({}, 404)
    assert "'in/a.pdf': Its name shows none" in files.fails(folder | {"a.pdf": "%PDF"})
    assert "FilesDiffer: 'in/readme.txt'" in files.fails(folder | {"readme.txt": "Notes\nHello\n"})


def test_it_does_not_read_its_own_output(app, files, lake):
    files.put({"a.csv": "id\n1\n"})
    for run_id in "ab":
        assert app.ok("ExportFiles", lake.at("in", sink=lake.file("in/{runId}.out.csv"), runId=run_id))["rowsRead"] == 1


def test_an_input_that_is_named_like_an_output_is_read(app, files, lake):
    files.put({"sales_north.csv": "id\n1\n", "other.csv": "id\n2\n"})
    app.ok("ExportFiles", lake.at("in", sink=lake.file("in/sales_{runId}.csv"), runId="n1"))
    assert lake.read("in/sales_n1.csv") == b"id\r\n2\r\n1\r\n"


def test_the_reply_s_settings_can_be_sent_back(files):
    folder = {"a.csv": "id; v\n1; 2\n"}
    assert files.rows(folder) == [{"id": "1", "v": "2"}]
    settings = {key: value for key, value in files.reply["found"][0].items() if key not in ("files", "first")}
    assert files.rows(folder, **settings) == [{"id": "1", "v": "2"}]


def test_files_with_no_rows_wipe_nothing_unasked(files):
    assert "TooFewRows" in files.fails({"a.csv": "id,name\n", "b.jsonl": ""})
    assert parquet(files.ok({"a.csv": "id,name\n"}, "out.parquet")).column_names == ["id", "name"]


def test_a_dry_run_proposes_types_and_a_job_runs(app, files, lake, worker):
    files.put({"a.csv": "id,day\n007,2026-01-31\n"})
    reply = app.ok("ExportFiles", lake.at("in", dryRun=True))
    assert (reply["sampleRows"], reply["columnTypes"]["day"]) == ([{"id": "007", "day": "2026-01-31"}], "date")
    accepted = app.post("ExportFiles", lake.at("in", sink=lake.file("out.csv"), columns="id") | {"async": True})
    assert poll(accepted.headers["Location"]).json()["filesRead"] == 1
    assert lake.read("out.csv") == b"id\r\n007\r\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"range": "Sheet1!A1"}, "sheetName"),
        ({"additionalColumns": {"f": "$$FILENAME"}}, "$$FILEPATH"),
        ({"format": "pdf"}, "xlsb"),
        ({"siteUrl": "https://a.sharepoint.com"}, "unknown key"),
    ],
)
def test_a_wrong_request_is_a_400(files, options, said):
    assert said in files.fails({"a.csv": "id\n1\n"}, 400, **options)


@on_one_database
def test_in_an_upsert_a_later_file_wins_only_by_order_by(files, db):
    days, sink = (
        {"01.csv": "id,v\n1,old\n2,b\n", "02.csv": "id,v\n1,new\n"},
        db.sink("upsert", keys="id", autoCreate=True),
    )
    message = files.fails(days, sink=sink)
    assert "data row 1 of 'in/02.csv'" in message and "orderBy" in message
    files.ok(days, sink, orderBy="name desc")
    assert sorted(row["v"] for row in db.reflected()) == ["b", "new"]


@on_one_database
def test_inside_a_zip_the_later_name_wins(files, db):
    folder = {"a.zip": zipped({"01.csv": "id,v\n1,old\n", "02.csv": "id,v\n1,new\n"})}
    files.ok(folder, db.sink("upsert", keys="id", autoCreate=True), orderBy="name")
    assert [row["v"] for row in db.reflected()] == ["new"]


@on_one_database
def test_a_table_s_own_types_convert_text_in_the_same_way(files, db):
    db.run("CREATE TABLE {T} (id int, zip varchar(9), total float, day date)")
    files.ok({"a.csv": "ID;zip;total;day\n007;0150;1.234,5;31.01.2026\n"}, db.sink("replace"))
    assert db.rows() == [(7, "0150", 1234.5, "2026-01-31")]
    assert "decimalSeparator" in files.fails({"a.csv": "id;total\n1;1.234\n"}, sink=db.sink("replace"))


def test_a_table_gets_the_workbook_s_types(files, db):
    files.ok({"a.xlsx": xlsx(TABLE)}, db.sink("replace", autoCreate=True))
    first = db.reflected()[0]
    assert (first["day"], first["at"], first["paid"]) == (date(2026, 1, 31), datetime(2026, 1, 31, 9, 30), True)


def test_a_large_file_that_changes_while_it_is_read_is_read_again(files, lake, storage):
    old, new = (f"id,text\n{f'1,{letter * 1000}{chr(10)}' * 3000}" for letter in "ab")
    reads = []

    def overwrite(request, handle):
        if request.method == "GET" and request.path.endswith("/in/a.csv"):
            reads.append(request)
            if len(reads) == 2:
                lake.put("in/a.csv", data=new.encode())
        return handle(request)

    storage.faults.append(overwrite)
    assert set(parquet(files.ok({"a.csv": old}, "out.parquet"))["text"].to_pylist()) == {"b" * 1000}
    assert files.reply["warnings"] == ["The read started over (SourceChanged)."]


def test_a_workbook_from_sharepoint(app, lake, library):
    library.put("Drop/a.xlsx", xlsx([["Sales report"], [], ["id", "v"], [1, "x"]]))
    library.put("Drop/~$a.xlsx", b"lock")
    site = {"siteUrl": f"https://{HOST}/sites/Finance", "folderPath": "Shared Documents/Drop", "fileName": "a.xlsx"}
    for place in ({"url": FOLDER}, {"url": f"{FOLDER}/a.xlsx"}, site):
        app.ok("ExportFiles", place | PATH_COLUMN | {"sink": lake.file("out.jsonl")})
        assert lake.lines("out.jsonl") == [{"id": 1, "v": "x", "file": "Drop/a.xlsx"}]


def test_sharepoint_takes_an_app_registration(app, world, library, lake, secret, monkeypatch):
    client_id = "66666666-6666-4666-8666-666666666666"
    monkeypatch.setitem(world.entra.apps, client_id, Registration(["Sites.Read.All"], "not-a-real-secret"))
    library.put("Drop/a.csv", b"id\n1\n")
    sign_in = {"tenantId": TENANT, "clientId": client_id, "clientSecret": secret("not-a-real-secret", hosts=None)}
    app.ok("ExportFiles", {"url": FOLDER, "sink": lake.file("out.jsonl")} | sign_in)
    assert lake.lines("out.jsonl") == [{"id": "1"}]
