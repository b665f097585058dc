import pyarrow as pa
import pyarrow.parquet as pq

from well_spark.storage import task_files
from well_spark.storage.locations import Session
from well_spark.storage.task_files import adopt_drafts, write_draft


def batches(*groups):
    return (pa.record_batch({"id": pa.array(ids, pa.int64())}) for ids in groups)


def test_a_repeated_task_adds_its_rows_once_and_an_empty_one_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(task_files, "ROW_GROUP_BYTES", 24)
    drafts, folder = Session(None, True).at(str(tmp_path / "drafts")), tmp_path / "table"
    drafts.make_folder()
    first_attempt = [[1, 2], [], [3], [4]]
    write_draft(drafts.arrow, drafts.arrow_path, batches(*first_attempt))
    names = [write_draft(drafts.arrow, drafts.arrow_path, batches(*task)) for task in (first_attempt, [[]], [], [[5]])]
    adopt_drafts([drafts / name for name in names if name], drafts.at(f"file:{folder}"))
    assert pq.read_table(folder)["id"].to_pylist() == [1, 2, 3, 4, 5]
    assert [pq.ParquetFile(file).num_row_groups for file in sorted(folder.iterdir())] == [2, 1]
