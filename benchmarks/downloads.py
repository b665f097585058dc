"""One command on a generated download folder: an hour-long video, a silent, a damaged and two spoken ones.
Then searches for a ten-second event and for what is said, and the share of decoding in `extract`'s time.

python -m benchmarks.downloads [FOLDER]

The pictures are mirflickr's. It needs ffmpeg and espeak-ng.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks.measuring import measure, well_spark
from benchmarks.real_data import inputs
from well_spark.core.provenance import Sampling
from well_spark.media.keyframes import keyframes_of

EVENT, SAID = 2230, 20  # seconds
_MOVING = "fps=25,scale=1408:792,crop=1280:720:64+60*sin(t):36+30*cos(t),noise=alls=4:allf=t"


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def slides(target: Path, pictures: list[Path], *options: object) -> None:
    """Ten seconds each."""
    with tempfile.TemporaryDirectory() as folder:
        for at, path in enumerate(pictures):
            Image.open(path).convert("RGB").resize((320, 180)).save(f"{folder}/{at}.jpg")
        ffmpeg("-framerate", 0.1, "-i", f"{folder}/%d.jpg", *options, "-pix_fmt", "yuv420p", target)


def write_downloads(folder: Path) -> None:
    config, videos = inputs("mirflickr"), folder / "downloads"
    with tarfile.open(Path(config["features"]).with_name("images.tar")) as archive:
        archive.extractall(folder / "images", filter="data")
    paths = {path.stem: path for path in sorted((folder / "images").rglob("*.jpg"))}
    loose, strict = (pd.read_csv(inputs(row)["truth"]) for row in ("mirflickr", "strict"))
    animals = {*loose.query("concept == 'animals'")["id"]}
    others = [path for item, path in paths.items() if item not in animals]
    dog = next(paths[item] for item in strict.query("concept == 'dog'")["id"] if item in paths)
    videos.mkdir()
    slides(
        videos / "hour.mp4", [*others[: EVENT // 10], dog, *others[EVENT // 10 : 359]], "-r", 5, "-preset", "veryfast"
    )
    slides(videos / "silent.mp4", others[400:404], "-r", 25, "-vf", _MOVING, "-preset", "veryfast")
    slides(videos / "damaged.webm", others[410:414], "-r", 5, "-c:v", "libvpx")
    (videos / "damaged.webm").write_bytes((whole := (videos / "damaged.webm").read_bytes())[: len(whole) * 9 // 10])
    subprocess.run(
        ["espeak-ng", "-s", "130", "-w", folder / "said.wav", "And now we talk about the weather."], check=True
    )
    slides(
        videos / "talk.mp4",
        others[420:424],
        "-i",
        folder / "said.wav",
        "-af",
        f"adelay={SAID}s,apad=whole_dur=40",
        "-r",
        5,
    )
    slides(videos / "captioned.mp4", others[430:434], "-r", 5)
    (videos / "captioned.en.vtt").write_text(f"WEBVTT\n\n00:{SAID}.000 --> 00:{SAID + 3}.000\nand now, the budget\n")
    for video in list(videos.glob("*.[mw][pe]*")):
        video.with_suffix(".info.json").write_text(json.dumps({"id": video.stem, "title": "Untitled"}))


def decoding_share(folder: Path) -> str:
    """In one process, as a task does it."""
    import torch

    from well_spark.core.provenance import Extraction
    from well_spark.media.checkpoint import DEFAULT_ENCODER, find_checkpoint
    from well_spark.media.encoder import Encoder

    torch.set_num_threads(1)
    made = Extraction(checksum="", sampling=Sampling(), head=True)
    encode, shares = Encoder(str(find_checkpoint(DEFAULT_ENCODER).folder), "cpu", made, exact=False), []
    for height in (360, 720, 1080):
        video = folder / f"{height}.mp4"
        ffmpeg("-i", folder / "downloads/silent.mp4", "-vf", f"scale=-2:{height}", "-preset", "veryfast", video)
        started = time.process_time()
        with video.open("rb") as file:
            pictures = [frame.picture for frame in keyframes_of(video.name, file, made.sampling)]
        decoded = time.process_time()
        encode(pictures)
        shares.append(
            f"{(decoded - started) / (time.process_time() - started):.0%} at {height}p ({len(pictures)} keyframes)"
        )
    return ", ".join(shares)


def main(folder: Path) -> None:
    if not (folder / "downloads").exists():
        write_downloads(folder)
    (folder / "concepts.txt").write_text("dog\nweather\nbudget\n")
    config = {"media": "downloads", "concepts": "concepts.txt", "extract": {"transcribe": "openai/whisper-tiny"}}
    run = well_spark("run", config, folder)
    print(run.printed[run.printed.rindex("\nextract ") :], run.memory)
    for query, item, second in (
        ("dog", "hour", EVENT + 5),
        ("weather", "talk", SAID + 1),
        ("budget", "captioned", SAID + 1),
    ):
        command = [sys.executable, "-m", "well_spark", "search", "config.yaml", query, "--json"]
        hits = [json.loads(line) for line in measure(command, folder).printed.splitlines() if line.startswith("{")]
        place, hit = next((place, hit) for place, hit in enumerate(hits, 1) if hit["id"] == item)
        print(f"{query} is in {item} at {second} s. Result {place} has it from {hit['start']} to {hit['end']}")
    print(pd.read_parquet(folder / "out/labels")[["id", "concept", "times"]])
    print(f"decoding H.264, of decoding and encoding: {decoding_share(folder)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
