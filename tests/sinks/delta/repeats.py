"""Lists the tests of SQL tables that also run on a Delta table, in place of SQLite. tests/conftest.py repeats them."""

from factotum.clients.storage.table_folder import LocalTableFolder

# By module, the start of each test's name.
_REPEATED = {
    "test_parent_keys": """l16 two_levels t4_a_removed an_absent a_first_day children_of a_graph_delta_replaces a_later_record
        one_line an_emptied two_versions""",
    "test_overlaps": "l10 the_older children_conflict runs_conflict",
    "test_conditions": "it_compares a_range_of a_delta_takes every_column a_flagged the_newest a_removed_parent",
    "test_delete_missing": """keys_of_any_type long_and an_empty_read with_incremental l13_only l13_a_skipped children_stay
        a_deltas_full a_live_row""",
    "test_auto_create": "t3 a_decimal a_wider records_that",
    "test_upserts": "partial_records nanoseconds keys_that_differ a_late_older l12 l19",
    "test_loading": "an_older_read",
    "test_shaping": "an_incremental_run a_parent_that a_later_file an_output keys_that_are_hashed",
    "test_incremental": "any_changes upserts_keep",
    "test_rejects": "a_rejected an_incremental_load",
    "test_load_edits": "l4 l5 l22 lost_state emptying a_new_key a_delta_that_is_pointed",
    "test_odata_changes": "a_key_may a_removal_deletes a_change_leaves children_follow a_link_that_expires",
    "test_graph_delta": "an_upsert_keeps a_drives_deleted an_expired_link_does_not_append",
    "test_graph_tables": "a_full_read loads_that_share a_first_round an_expired_link",
    "test_lists": "a_cleared_multiple a_listing_goes a_renamed_column_never",
    "test_export_files_incremental": "an_append_gets a_changed_file a_run_that_dies a_file_whose one_reset a_reset_does",
}


def is_listed(module, function):
    starts = _REPEATED.get(module.__name__.rpartition(".")[2], "").split()
    return function.__name__.removeprefix("test_").startswith(tuple(starts))


def is_needless(item):
    """Say whether a case would repeat on Delta what its SQLite case repeats."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return given.get("on_delta") and given.get("db", "sqlite") != "sqlite"


def local_tables(root, monkeypatch):
    """Put each Delta table of a request in a local folder, since storage is not what these tests are about."""
    from tests.delta_support import DeltaDatabase  # here, because it imports deltalake

    monkeypatch.setattr(
        "factotum.sinks.delta.target.DeltaTarget.open_folder",
        lambda target, run: LocalTableFolder(run, root / target.path),
    )
    return DeltaDatabase(root)
