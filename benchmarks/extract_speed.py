"""extract's tasks beside a PyTorch DataLoader and the bare model, on generated JPEGs. It needs no Java and no weights.

python -m benchmarks.extract_speed [--earlier FOLDER] [--only SIDE ...] [--share 0.01]

FOLDER holds the `well_spark` of another release, as from `git archive COMMIT well_spark`. Each side runs in a
process of its own. Its first pass loads the model and gives the peak memory, and its second pass is timed.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
from PIL import Image, ImageDraw

CORES, SIDE = len(os.sched_getaffinity(0)), 224
SIZES = {"small": (500, 375), "large": (4000, 3000)}
DISTINCT = {"small": 128, "large": 16}
FILES = {"small": 48_000, "large": 4_800}  # in a timed pass of the fastest sides
COMPARED = 32  # pictures of each size
Figures = dict[str, float]


def write_picture(folder: Path, name: str, seed: int) -> None:
    """Shapes under noise at every scale, which compresses about as a photo does."""
    rng, (width, height) = np.random.default_rng(seed), SIZES[name]
    picture = Image.fromarray(rng.integers(0, 256, (3, 4, 3), np.uint8)).resize((width, height))
    for x, y, across, down in rng.random((20, 4)) * (width, height, width / 3, height / 3):
        ImageDraw.Draw(picture).ellipse((x, y, x + across, y + down), tuple(rng.integers(0, 256, 3)))
    pixels = np.asarray(picture, np.float32)
    for step, spread in ((1, 3), (4, 6), (16, 8), (64, 10)):
        noise = Image.fromarray(spread * rng.standard_normal((height // step, width // step), np.float32))
        pixels += np.asarray(noise.resize((width, height)))[..., None]
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{name}-{seed}.jpg", quality=90)


def write_models(folder: Path) -> None:
    """SigLIP 2 base with random weights, which costs what the real one does, and a model that costs nearly nothing."""
    import torch
    from transformers import SiglipConfig, SiglipImageProcessor, SiglipModel

    torch.manual_seed(0)
    tiny = {"hidden_size": 1, "intermediate_size": 1, "num_hidden_layers": 0, "num_attention_heads": 1}
    for name, tower in (("model", {}), ("free", tiny | {"patch_size": 32})):
        SiglipModel(SiglipConfig(text_config=tiny, vision_config=tower)).save_pretrained(folder / name)
        SiglipImageProcessor(size={"height": SIDE, "width": SIDE}, resample=2).save_pretrained(folder / name)


def paths(folder: Path, name: str, share: float) -> list[str]:
    count = max(2, round(share * FILES[name]))
    return [str(folder / f"{name}-{at % DISTINCT[name]}.jpg") for at in range(count)]


def run_task(folder: Path, files: list[str], model: str = "model", cores: int = 1, **settings: Any) -> pa.Table:
    """In this process, set up as Spark sets up a worker. With several `cores`, Spark has given the task the GPU."""
    from pyspark import SparkFiles, TaskContext

    from well_spark.config.schema import ExtractConfig
    from well_spark.core.provenance import Extraction, Sampling
    from well_spark.dataframes import cluster
    from well_spark.stages.ingest.extract import Task

    SparkFiles._root_directory, SparkFiles._is_running_on_worker = str(folder), True
    context = TaskContext._getOrCreate()
    context._cpus, context._resources, context._partitionId = 1, {}, 0
    made = Extraction(checksum="", sampling=Sampling(), head=True, resized_once=True)
    share = [cluster.GpuShare(cores, 1)] if cores > 1 else []
    task = Task([cluster.SharedFile(str(folder / model)), None, None], made, ExtractConfig(**settings), *share)
    members = ({"id": file, "file": file, "stamp": 0, "has_subtitles": False, "offset": None} for file in files)
    holders = pa.Table.from_pylist([{"file": member["file"], "members": [member]} for member in members])
    rows = pa.Table.from_batches(task.run(iter(holders.to_batches(4096))))
    assert len(rows) == len(files) == rows["problem"].null_count, rows["problem"].unique()
    return rows


@contextmanager
def peak_memory(figures: Figures) -> Iterator[None]:
    """Of this process and its children, with shared pages counted once; and of the GPU."""
    done, root = threading.Event(), psutil.Process()
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]

    def sample() -> None:
        while not done.wait(0.5):
            used = {"host MB": 0.0}
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    used["host MB"] += process.memory_full_info().pss / 2**20
            with suppress(FileNotFoundError):
                used["GPU MB"] = float(subprocess.check_output(query).split()[0])
            figures.update({name: max(value, figures.get(name, 0)) for name, value in used.items()})

    (sampler := threading.Thread(target=sample)).start()
    yield
    done.set()
    sampler.join()


def rates(folder: Path, share: float, run: Callable[[list[str]], object]) -> Figures:
    figures: Figures = {}
    with peak_memory(figures):
        for name in SIZES:
            run(paths(folder, name, share / 3))
    for name in SIZES:
        files, started = paths(folder, name, share), time.monotonic()
        run(files)
        figures[f"{name} a second"] = len(files) / (time.monotonic() - started)
    return figures


def tasks(count: int, cores: int, folder: Path, share: float) -> Figures:
    """`count` workers, which each run one task at a time."""

    def work(pipe: Any) -> None:
        while files := pipe.recv():
            pipe.send(len(run_task(folder, files, cores=cores)))

    def run(files: list[str]) -> None:
        for at, pipe in enumerate(pipes):
            pipe.send(files[at::count] or files[:1])
        for pipe in pipes:
            pipe.recv()

    pipes = []
    for _ in range(count):
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            multiprocessing.get_context("fork").Process(target=work, args=[theirs]).start()
        pipes.append(ours)
    try:
        return rates(folder, share, run)
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()


def compiled_task(folder: Path, share: float) -> Figures:
    """As late in a long job. The first pass compiles the model."""
    from well_spark.stages.ingest.extract import Task

    usual = Task.choice
    with patch.object(Task, "choice", lambda task: replace(usual(task), compile_after=0)):
        return tasks(1, CORES, folder, share)


def plain_model(folder: Path) -> tuple[Callable[[Any], Any], str]:
    import torch
    from transformers import AutoModel

    device, kind = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    model = AutoModel.from_pretrained(folder / "model").to(device, kind, memory_format=torch.channels_last)

    @torch.inference_mode()
    def encode(pixels: Any) -> Any:
        return model.get_image_features(pixel_values=pixels.to(device, non_blocking=True).to(kind)).pooler_output

    return encode, device


def bare_model(folder: Path, share: float) -> Figures:
    """Uncompiled, on batches of 256 that are already on the GPU."""
    import torch

    encode, device = plain_model(folder)
    pixels = torch.randn(256 if device == "cuda" else 2, 3, SIDE, SIDE).to(device, torch.float16)
    for batches in (1, max(1, round(100 * share))):
        started = time.monotonic()
        torch.cat([encode(pixels) for _ in range(batches)]).cpu()
    return {"small a second": batches * len(pixels) / (time.monotonic() - started)}


def data_loader(folder: Path, share: float) -> Figures:
    """A worker on each core, with the model's own processor. It makes no thumbnails."""
    import torch
    from transformers import AutoImageProcessor

    (encode, device), processor, wanted = plain_model(folder), AutoImageProcessor.from_pretrained(folder / "model"), []

    class Pictures(torch.utils.data.Dataset):
        def __getitem__(self, file: str) -> Any:
            return processor(images=Image.open(file).convert("RGB"), return_tensors="pt")["pixel_values"][0]

    options = {"num_workers": CORES, "persistent_workers": True, "pin_memory": device == "cuda"}
    loader = torch.utils.data.DataLoader(Pictures(), batch_sampler=wanted, **options)

    def run(files: list[str]) -> None:
        size = min(64, -(-len(files) // CORES))
        wanted[:] = [files[at : at + size] for at in range(0, len(files), size)]
        torch.cat([encode(pixels) for pixels in loader]).cpu()

    return rates(folder, share, run)


def cpu_time(folder: Path, share: float) -> Figures:
    """Of a whole task with a model that costs nothing, thumbnails included; and of Pillow's draft and one resize."""

    def pillow(files: list[str]) -> None:
        for file in files:
            with Image.open(file) as picture:
                picture.draft("RGB", (SIDE, SIDE))
                np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR))

    sides = {"ours": partial(run_task, folder, model="free", device="cpu"), "Pillow's": pillow}
    seconds: dict[str, list[float]] = {}
    for name in [*SIZES] * 3:
        for side, run in sides.items():
            files, started = paths(folder, name, share / (100 if name == "small" else 200)), time.process_time()
            run(files)
            seconds.setdefault(f"{name}, {side} ms", []).append((time.process_time() - started) / len(files))
    return {name: 1000 * float(np.median(each)) for name, each in seconds.items()}


def agreement(folder: Path, share: float) -> Figures:
    """The least cosine between a task's embeddings and the CPU's in float32."""
    figures = {}
    for name in SIZES:
        files = paths(folder, name, share)[:COMPARED]
        sides = run_task(folder, files), run_task(folder, files, device="cpu", exact=True)
        ours, exact = (np.array(rows["features"].to_pylist()) for rows in sides)
        cosines = np.sum(ours * exact, 1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(exact, axis=1)
        figures[f"{name}, least cosine"] = float(cosines.min())
    return figures


# Each with the part of FILES that keeps its pass to some seconds.
SIDES: dict[str, tuple[Callable[[Path, float], Figures], float]] = {
    "bare-model": (bare_model, 1),
    "data-loader": (data_loader, 0.32),
    "one-task": (partial(tasks, 1, CORES), 1),
    "one-task-compiled": (compiled_task, 1),
    "task-a-core": (partial(tasks, CORES, 1), 1),
    "cpu-time": (cpu_time, 1),
    "earlier-one-task": (partial(tasks, 1, 1), 0.015),
    "earlier-task-a-core": (partial(tasks, CORES, 1), 0.25),
    "earlier-cpu-time": (cpu_time, 0.5),
    "agreement": (agreement, 1),  # last, because its model stays on the GPU
}


def main(options: argparse.Namespace, folder: Path) -> None:
    if not (folder / "model").exists():
        with multiprocessing.Pool() as pool:
            models = pool.apply_async(write_models, [folder])
            pool.starmap(write_picture, [(folder, name, seed) for name in SIZES for seed in range(DISTINCT[name])], 1)
            models.get()
    for name in SIZES:
        print(f"{name}: {np.mean([path.stat().st_size for path in folder.glob(f'{name}-*')]) / 1000:,.0f} KB a file")
    root = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root), *sys.path]), "OMP_NUM_THREADS": "1"}
    for side in options.only or [side for side in SIDES if options.earlier or not side.startswith("earlier")]:
        command = [sys.executable, "-m", "benchmarks.extract_speed", f"--side={side}", f"--folder={folder}"]
        place = options.earlier if side.startswith("earlier") else root
        said = subprocess.check_output([*command, f"--share={options.share}"], cwd=place, env=environment)
        figures = json.loads(said.splitlines()[-1])
        print(f"{side:20}", "; ".join(f"{name} {value:,.5g}" for name, value in figures.items()), flush=True)
        time.sleep(2)  # until the GPU's process has noticed that its executor is gone


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--only", nargs="+", choices=SIDES)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of files")
    parser.add_argument("--folder", type=Path, help="keeps the generated files for another run")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    if given.side:
        measure, part = SIDES[given.side]
        print(json.dumps(measure(given.folder, part * given.share)))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            (kept := (given.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
            main(given, kept)
