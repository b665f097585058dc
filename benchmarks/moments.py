"""The timelines of recordings that are joined from ucf10's test clips, by the command with default settings.

Each of a recording's five actions comes twice. Training has only generated titles, a fifth of which are wrong.

python -m benchmarks.moments [FOLDER]    # a FOLDER keeps the keyframes for the next time
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import av
import numpy as np
import pandas as pd

from benchmarks.measuring import well_spark
from benchmarks.real_data import DETECTORS_ONLY, inputs
from benchmarks.timelines import found_and_right

RECORDINGS, ACTIONS, WRONG, RATE, SIZE = 16, 5, 0.2, 25, (320, 240)
TARGET = 0.75
TITLES = ("My {} today", "{} at the gym", "How to do {}", "Day 12: {}")


def write_recordings(clips: pd.DataFrame, folder: Path, rng: np.random.Generator) -> pd.DataFrame:
    """Returns the true occurrences."""
    unused, truth = {name: [*rng.permutation(own["id"])] for name, own in clips.groupby("concept")}, []
    with tarfile.open(folder / "media.tar") as archive:
        for item in (f"recording{number:02}" for number in range(RECORDINGS)):
            actions = rng.choice(sorted(unused), ACTIONS, replace=False)
            while (again := rng.permutation(actions))[0] == actions[-1]:
                pass
            with av.open(str(folder / f"{item}.mp4"), "w") as recording:
                stream, count = recording.add_stream("libx264", RATE, {"preset": "veryfast", "threads": "1"}), 0
                stream.width, stream.height = SIZE
                for action in (*actions, *again):
                    unused[action].append(clip := unused[action].pop(0))
                    start = count / RATE
                    with av.open(archive.extractfile(f"{clip}.mp4")) as source:
                        frames = [*source.decode(video=0)]
                        step = float(source.streams.video[0].average_rate) / RATE
                    for at in np.arange(0, len(frames), step).astype(int):
                        frame = av.VideoFrame.from_ndarray(frames[at].to_ndarray(format="rgb24")).reformat(*SIZE)
                        frame.pts, count = count, count + 1
                        recording.mux(stream.encode(frame))
                    truth.append((item, action, start, count / RATE))
                recording.mux(stream.encode())
    return pd.DataFrame(truth, columns=["id", "concept", "start", "end"])


def titled(clips: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    names = sorted(set(clips["concept"]))
    said = [rng.choice([*sorted({*names} - {one})]) if rng.random() < WRONG else one for one in clips["concept"]]
    return clips.assign(title=[rng.choice(TITLES).format(name) for name in said]).drop(columns="concept")


def main(folder: Path) -> None:
    sources, rng = inputs("ucf10"), np.random.default_rng(0)
    clips = pd.read_csv(sources["metadata"]).merge(pd.read_csv(sources["truth"]))
    (media := folder / "media").mkdir(parents=True, exist_ok=True)
    shutil.copy2(Path(sources["truth"]).with_name("media.tar"), media)
    truth = write_recordings(clips[clips["split"] == "test"], media, rng)
    truth.to_csv(folder / "occurrences.csv", index=False)
    tests = pd.DataFrame({"id": [*clips.query("split == 'test'")["id"], *truth["id"].unique()], "split": "test"})
    pd.concat([titled(clips[clips["split"] != "test"], rng), tests]).to_csv(folder / "metadata.csv", index=False)
    config = DETECTORS_ONLY | {"media": "media", "metadata": "metadata.csv", "concepts": "concepts.txt"}
    for name, heading in (("apart", ""), ("as a group", "[one of: exercise]\n")):
        (folder / "concepts.txt").write_text(heading + Path(sources["concepts"]).read_text())
        well_spark("run", config, folder)
        well_spark("export", config, folder, arguments=[f"{name}.csv", "--moments"])
        rows = pd.read_csv(folder / f"{name}.csv").query("id in @truth.id")
        found, right = found_and_right(truth, rows)
        verdict = "meets" if min(found, right) >= TARGET else "MISSES"
        print(
            f"{name}: {found:.1%} of {len(truth)} occurrences are found, and {right:.1%} of {len(rows)} rows are "
            f"right. That {verdict} the target of {TARGET:.0%}.",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
