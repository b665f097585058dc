from pyspark.sql import functions as F

from well_spark.inputs.media import as_item


def test_a_cell_names_a_file_by_its_path_or_its_address(spark):
    cells = {
        "C:\\a\\b.JPG": "b",
        "https://x.org/f/b.jpg?v=1.png": "b",
        "HTTP://x.org/b.mp4#t=3": "b",
        "why.jpg?": "why.jpg?",
    }
    cells |= {one: one for one in ("https://x.org/watch.php?v=1", "p17")}
    rows = spark.createDataFrame([(cell,) for cell in cells], "cell string")
    assert dict(rows.select("cell", as_item(F.col("cell"))).collect()) == cells
