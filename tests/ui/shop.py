"""A finished run for the pages' tests."""

import numpy as np

from tests.collection import make_collection, write_csv, write_features
from tests.footage import encoded, framed

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- $data"
NAME = '=<b>"bold", &amp; 100%</b> odd'
COLOURS = ["blue", "green", "red"]


def make_shop(folder):
    """With pictures, a group, prices, a skipped concept, no split, and ids that a spreadsheet would run."""
    collection = make_collection(folder)
    ids, colours = [f"{'=-@'[at % 3]}{item}" for at, item in enumerate(collection.ids)], np.arange(600) // 3 % 3
    rows = [
        (ids[at], MARKUP, f"{row[2]},{COLOURS[colours[at]]}", f"${at}") for at, row in enumerate(collection.metadata)
    ]
    write_csv(folder / "metadata.csv", ["id", "title", "tags", "price"], rows)
    write_features(folder / "features.parquet", ids, np.hstack([collection.features, 3 * np.eye(3)[colours]]))
    names = ["Dog", "makingPizza", f"{NAME}: concert", "unicorn", "[one of: colour]", *COLOURS]
    (folder / "concepts.txt").write_text("\n".join(names))
    (pictures := folder / "pictures").mkdir()
    tall = encoded(framed((100, 300)), "PNG")
    for item in ids:
        (pictures / f"{item}.png").write_bytes(tall)
    more = f"pictures: {pictures}\nexport: {{precision: 0.9}}\n"
    collection.config.write_text(collection.config.read_text() + more)
    assert collection.run("run", "truth=null") == 0
    return collection
