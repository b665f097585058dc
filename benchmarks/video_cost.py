"""What extracting videos costs: the time that motion adds on real clips, and the memory for a long generated video.

python -m benchmarks.video_cost [seconds] [memory]
"""

import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import torch

from benchmarks.measuring import well_spark
from benchmarks.real_data import DETECTORS_ONLY, inputs
from tests.footage import rolling, tone, write_encoder, write_listener, write_video, write_video_model
from well_spark.core.provenance import Extraction, Sampling
from well_spark.media.checkpoint import DEFAULT_ENCODER, DEFAULT_VIDEO_ENCODER, find_checkpoint
from well_spark.media.models import LocalModels, ModelChoice
from well_spark.media.segments import File, Reader

EVERY = 47  # of the clips


def seconds(folder: Path) -> None:
    """One task's work on one core, once the models are loaded, so that no start-up hides the difference."""
    torch.set_num_threads(1)
    with tarfile.open(Path(inputs("ucf10")["truth"]).with_name("media.tar")) as archive:
        archive.extractall(folder, archive.getmembers()[::EVERY], filter="data")
    files, taken = [File(path.name, partial(path.open, "rb")) for path in folder.rglob("*.mp4")], []
    encoder, video = (str(find_checkpoint(name).folder) for name in (DEFAULT_ENCODER, DEFAULT_VIDEO_ENCODER))
    extraction = Extraction(checksum="", sampling=Sampling(), head=True, resized_once=True)
    for model in (None, video):
        reader = Reader(LocalModels(ModelChoice(extraction, encoder, video_encoder=model), "cpu"), with_thumbnails=True)
        list(reader.segments(files[:1]))
        started, count = time.process_time(), len(list(reader.segments(files)))
        taken.append(time.process_time() - started)
        print(f"with{'' if model else 'out'} motion: {taken[-1]:.1f} s for {len(files)} clips, {count} segments")
    print(f"motion takes {taken[1] / taken[0]:.2f} times as long")


def memory(folder: Path) -> None:
    """The models are tiny, so that any growth shows."""
    rng = np.random.default_rng(0)
    scenes = [frame for colour in ("red", "green", "blue") * 2 for frame in rolling(colour, 10, rng, (320, 240))]
    minute = write_video(folder / "minute.mp4", scenes, sound=tone(440, 60))
    writers = {"encoder": write_encoder, "sound": write_listener, "motion": write_video_model}
    models = {key: str(write(folder / key)) for key, write in writers.items()}
    (folder / "concepts.txt").write_text("red")
    for minutes in (20, 180):
        _repeat(minute, minutes, folder / "long.mkv")
        config = DETECTORS_ONLY | {"media": "long.mkv", "concepts": "concepts.txt", "extract": models, "redo": True}
        run = well_spark("extract", config, folder)
        print(
            f"{minutes} minutes: {run.fact('extract', 'keyframes_with_motion'):.0f} segments, {run.memory}", flush=True
        )


def _repeat(minute: Path, times: int, target: Path) -> None:
    with av.open(str(minute)) as first, av.open(str(target), "w") as long:
        streams = [long.add_stream_from_template(one) for one in first.streams]
        for turn in range(times):
            with av.open(str(minute)) as source:
                for packet in source.demux():
                    if packet.size and (packet.stream.type == "video" or 0 <= packet.pts * packet.time_base < 59.9):
                        shift = int(60 * turn / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = streams[packet.stream.index]
                        long.mux(packet)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["seconds", "memory"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"seconds": seconds, "memory": memory}[part](Path(scratch))
