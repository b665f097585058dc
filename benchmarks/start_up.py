"""The fixed cost of a command, against starting Spark and running one trivial Python job; and a review's wait.

python -m benchmarks.start_up
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.generated import Generated
from benchmarks.measuring import measure, well_spark
from benchmarks.real_data import inputs
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.ui.review.server import application
from well_spark.ui.review.session import ReviewSession

BARE = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.range(10).mapInArrow(lambda batches: batches, "id long").collect()
"""
REPEATS = 2


def next_questions(folder: Path) -> float:
    """The longest wait, over five rounds, from a round's last answer to the next questions."""
    with reading_job(load_config(folder / "config.yaml", [f"output={folder}/out"])) as job:
        client, waits = application(ReviewSession(job), "token").test_client(), []
        page = "http://localhost/{}?token=token".format
        cards = client.post(page("cards"), json={"concept": "dog"}).json["cards"]
        for _ in range(5):
            steps = [{"key": card["id"], "id": card["id"], "labels": {"dog": at % 2}} for at, card in enumerate(cards)]
            started = time.monotonic()
            client.post(page("labels"), json=steps)
            cards = client.post(page("cards"), json={"concept": "dog"}).json["cards"]
            waits.append(time.monotonic() - started)
    return max(waits)


def main() -> None:
    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        (searched := Path(scratch, "mirflickr")).mkdir()
        whole = well_spark("run", inputs("mirflickr"), searched)
        print(f"mirflickr: {whole.seconds:.0f} s, mAP {whole.fact('evaluate', 'map'):.3f}, {whole.memory}", flush=True)
        search = [sys.executable, "-m", "well_spark", "search", "config.yaml", "dog AND water"]
        for _ in range(REPEATS):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            config = Generated(1000, 512, 10).write(folder)
            runs = {
                "bare session": measure([sys.executable, "-c", BARE], folder),
                "run on 1,000 items": well_spark("run", config, folder),
                "rerun with nothing to do": well_spark("run", config, folder),
                "search of mirflickr": measure(search, searched),
            }
            for name, run in runs.items():
                seconds.setdefault(name, []).append(run.seconds)
        wait, training = next_questions(searched), whole.stage_seconds("train")
    print(f"next questions after {wait:.2f} s; train takes {training:.0f} s, {training / wait:.0f} times as long")
    for name, times in seconds.items():
        ratio = median(times) / median(seconds["bare session"])
        print(f"{name:<26}{median(times):5.1f} s ({min(times):.1f} to {max(times):.1f}), ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
