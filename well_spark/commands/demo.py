"""demo: runs the product on generated videos whose titles are mostly wrong, and shows what it found."""

import logging
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml
from PIL import Image

from well_spark.commands import comparison, listing
from well_spark.commands.demo_videos import RATE, SIZE, THINGS, colour_histogram, videos
from well_spark.config.loading import load_config
from well_spark.core.errors import InputError
from well_spark.pipeline import opening, session, steps, summary
from well_spark.query.results import Results

_VIDEOS, _SHOWN, _QUERY = 900, 6, "boat"
_ALL_LABELS = ["compare.methods=[batch]", "train.segments=false"]  # the paper's baseline
_HEADING = "# The well-spark demo.\n"
_FILES = {
    "metadata": "metadata.csv",
    "features": "features.parquet",
    "concepts": "concepts.txt",
    "truth": "truth.csv",
    "pictures": "pictures",
}


def demo_lines(folder: Path) -> Iterator[str]:
    path, wrong = write_demo(folder)
    yield f"Generated {_VIDEOS} short videos in {folder / 'videos'}. {wrong:.0%} of their titles name the wrong thing."
    yield from ["Training a detector for each thing from those titles. This takes about half a minute.", ""]
    logging.getLogger("well_spark").setLevel(logging.WARNING)  # the stages are too short to report progress
    config = load_config(path)
    with session.spark_session(config.spark, small=True):
        done = steps.run_command("run", config)
        batch = comparison.compare(load_config(path, _ALL_LABELS))[1]["methods"]["batch"]
    yield from summary.stage_lines(done)
    with opening.open(config.output) as results:
        yield from _findings(folder, results)
    yield from [
        "",
        "The mean average precision (mAP) of the test videos' ranking, where 1 is perfect:",
        f"  {done.stages['evaluate'].facts['map']:.3f}  with WELL, which learns what to believe, and for which seconds",
        f"  {batch['map']:.3f}  with an SVM that believes every title, for the whole video",
        "",
        f"To see the results as pictures, open {Path(config.output, 'report.html').absolute().as_uri()}",
        "Next, try a search of your own:",
        f"  {shlex.join([_program(), 'search', str(path), 'kite OR balloon'])}",
    ]


def _program() -> str:
    """A clone's own environment is not on the user's path."""
    script = Path(sys.argv[0]).absolute()
    is_in_clone = script.name == "well-spark" and script.is_relative_to(Path.cwd())
    return str(script.relative_to(Path.cwd())) if is_in_clone else "well-spark"


def _findings(folder: Path, results: Results) -> Iterator[str]:
    tests = pd.read_csv(folder / _FILES["metadata"]).query("split == 'test' and tags.isna()")[:_SHOWN]
    truth = pd.read_csv(folder / _FILES["truth"]).groupby("id")["concept"].agg(", ".join)
    tags = {item: sorted(results.explain(item).query("is_tag")["concept"]) for item in tests["id"]}
    table = [["video", "its title", "what it shows", "the tags that it gets"]] + [
        [one.id, one.title, truth.get(one.id, "nothing"), ", ".join(tags[one.id]) or "none"]
        for one in tests.itertuples()
    ]
    yield from ["", "The first test videos that have a wrong title. Training did not see them:"]
    yield from (f"  {line}" for line in listing.aligned(table))

    yield from ["", f'A search for "{_QUERY}" finds these videos, each with a probability, a time and its own title:']
    yield from (f"  {line}" for line in listing.hit_lines(results.search(_QUERY, 3).to_dict("records"), False))

    item = max(tags, key=lambda item: len(tags[item]))
    yield from ["", f"The timeline of {item}:"]
    seconds = int(pd.read_parquet(folder / _FILES["features"], filters=[("id", "=", item)])["end"].max())
    for one in results.moments().query("id == @item").itertuples():
        bar = "".join("###" if one.start <= second < one.end else "..." for second in range(seconds))
        yield f"  {one.concept:<9}{bar}  from {one.start:.0f} s to {one.end:.0f} s"


def write_demo(folder: Path) -> tuple[Path, float]:
    """Writes the inputs. Returns the config's path, and the share of titles that are wrong."""
    config = folder / "config.yaml"
    if any(folder.glob("*")) and not (config.exists() and config.read_text().startswith(_HEADING)):
        raise InputError(f"{folder} holds other files. Give the demo an empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"output": str(folder / "results")} | {key: str(folder / name) for key, name in _FILES.items()}
    config.write_text(_HEADING + yaml.safe_dump(settings, sort_keys=False))
    for name in ("videos", _FILES["pictures"]):
        (folder / name).mkdir(exist_ok=True)

    metadata, truth, keyframes, wrong = [], [], [], 0
    for number, (frames, shows, title, tags) in enumerate(videos(_VIDEOS)):
        item = f"video{number:03}"
        frames[0].save(
            folder / f"videos/{item}.gif",
            save_all=True,
            append_images=frames[1:],
            duration=1000 / RATE,
            loop=0,
            optimize=False,
        )
        _contact_sheet(frames).save(folder / _FILES["pictures"] / f"{item}.png", compress_level=1)
        metadata.append((item, title, tags, "test" if number % 4 == 0 else "train"))
        truth += [(item, name) for name in sorted(shows)]
        keyframes += [(item, colour_histogram(frame), at, at + 1) for at, frame in enumerate(frames[::RATE])]
        wrong += not shows & {*title.split()}
    pd.DataFrame(metadata, columns=["id", "title", "tags", "split"]).to_csv(folder / _FILES["metadata"], index=False)
    pd.DataFrame(truth, columns=["id", "concept"]).to_csv(folder / _FILES["truth"], index=False)
    pd.DataFrame(keyframes, columns=["id", "features", "start", "end"]).to_parquet(folder / _FILES["features"])
    (folder / _FILES["concepts"]).write_text("".join(f"{name}\n" for name in THINGS))
    return config, wrong / _VIDEOS


def _contact_sheet(frames: list[Image.Image]) -> Image.Image:
    """Four of the frames, which stand for the video in the report."""
    sheet = Image.new("RGB", (2 * SIZE[0], 2 * SIZE[1]))
    for at in range(4):
        sheet.paste(frames[at * (len(frames) - 1) // 3], (at % 2 * SIZE[0], at // 2 * SIZE[1]))
    return sheet
