"""The queues that feed a GPU. Where there is none, the same code runs on the CPU."""

import io
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image, ImageCms

from tests.footage import encoded, framed, picture, tone, write_encoder, write_listener, write_video
from well_spark.config.schema import ExtractConfig
from well_spark.core.errors import GPU_ENDED, GPU_FULL, InputError, RunError
from well_spark.core.provenance import Extraction, Sampling
from well_spark.dataframes.cluster import GpuShare, promised_gpu_share
from well_spark.media import devices
from well_spark.media.processes import in_processes
from well_spark.stages.ingest import batches, encoding

torch = pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

from well_spark.media import gpu_client, gpu_server, jpegs  # noqa: E402
from well_spark.media.batching import Batcher  # noqa: E402
from well_spark.media.models import LocalModels, ModelChoice  # noqa: E402
from well_spark.media.segments import File, Reader  # noqa: E402

MADE = Extraction(checksum="", sampling=Sampling(), resized_once=True)
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def files_of(contents):
    return [File(name, lambda content=content: io.BytesIO(content)) for name, content in contents.items()]


def test_calls_that_wait_share_a_batch_and_each_gets_its_own_rows():
    sizes, go = [], threading.Event()

    def double(inputs):
        sizes.append(len(inputs["x"]))
        go.wait()
        return (2 * inputs["x"][:, 0]).tolist()

    batcher = Batcher(double, "cpu", 6)
    with ThreadPoolExecutor(6) as callers:
        calls = []
        for at, width in enumerate([1, 1, 1, 1, 1, 2]):
            calls.append(callers.submit(batcher, {"x": torch.tensor([[at] * width, [10 + at] * width])}))
            while not sizes or len(batcher._waiting) < at:
                time.sleep(0.001)
        go.set()
    assert [call.result() for call in calls] == [[2 * at, 20 + 2 * at] for at in range(6)]
    assert sizes == [2, 6, 2, 2]  # the last has another shape


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_a_batch_is_halved_until_it_fits(error):
    def compute(inputs):
        if len(inputs["x"]) > room:
            raise error
        return inputs["x"].tolist()

    batcher, room = Batcher(compute, "cpu", 16), 5
    assert (batcher({"x": torch.arange(19)}), batcher.size) == ([*range(19)], 4)
    room = 0
    with pytest.raises(RunError, match=GPU_FULL):
        batcher({"x": torch.arange(3)})


def test_processes_share_the_items_and_take_only_what_they_will_soon_need():
    found = list(in_processes(lambda items: ((os.getpid(), item) for item in items), range(200), 3))
    assert sorted(item for _, item in found) == [*range(200)] and os.getpid() not in dict(found)
    endless, before = count(), psutil.Process().children()
    with closing(in_processes(lambda items: (bytes(2**20) for _ in items), endless, 3)) as results:
        assert len([*islice(results, 5)]) == 5
        time.sleep(0.2)
        assert next(endless) <= 5 + 3 + 3 + 1  # given, being sent, queued, and in the feeder's hand
    assert psutil.Process().children() == before


def test_a_failure_of_a_process_or_of_the_input_reaches_the_caller():
    def refuse(_=None):
        yield 1
        raise InputError("no model")

    for work, items in ((refuse, range(100)), (iter, refuse())):
        with pytest.raises(InputError, match="no model"):
            list(in_processes(work, items, 2))
    with pytest.raises(RunError, match="decodes files has ended"):
        list(in_processes(lambda _: os._exit(9), range(100), 2))


def servers():
    children = [one for one in psutil.Process().children() if one.status() != psutil.STATUS_ZOMBIE]
    return [one for one in children if "gpu_server" in one.cmdline()[-1]]


@pytest.mark.parametrize("device", DEVICES)
def test_all_tasks_share_one_process_with_the_models(tmp_path, device):
    rng, gpu = np.random.default_rng(0), "cpu" if device == "cpu" else devices.visible_gpus()[0]
    choice = ModelChoice(MADE, str(write_encoder(tmp_path / "encoder")), str(write_listener(tmp_path / "listener")))
    video = write_video(tmp_path / "a.mp4", [(picture("red", rng), 4)], sound=tone(440, 4))
    contents = {f"{at}.png": encoded(picture("blue", rng), "PNG") for at in range(70)}
    files = files_of(contents | {"a.mp4": video.read_bytes(), "broken.jpg": b"no picture"})

    def values(models, some):
        for one in Reader(models).segments(some):
            yield one.file.name, one.problem, [*(row for row in (one.features, one.sound) if row is not None)]

    with ThreadPoolExecutor(2) as tasks:
        first, second = tasks.map(lambda _: gpu_client.SharedModels(choice, gpu, tmp_path), range(2))
    (server,) = servers()
    try:
        shared = in_processes(lambda places: values(first, (files[at] for at in places)), range(len(files)), 3)
        found, wanted = (
            sorted(side, key=lambda one: one[0]) for side in (shared, values(LocalModels(choice, "cpu"), files))
        )
        assert [one[:2] for one in found] == [one[:2] for one in wanted] and len(found) == 73
        rows = [np.concatenate([row for one in side for row in one[2]]) for side in (found, wanted)]
        np.testing.assert_allclose(*rows, atol=1e-4 if device == "cpu" else 1e-2)
    finally:
        server.terminate()
    server.wait()
    with pytest.raises(RunError, match=GPU_ENDED):
        list(values(second, files))
    assert not os.path.exists(second._address)  # noqa: PTH110


def test_a_gpu_that_pytorch_cannot_use_gives_a_note_and_an_idle_server_ends(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    def start(choice, _, lock):
        (listener := socket.socket(socket.AF_UNIX)).bind(address := str(tmp_path / "gpu"))
        listener.listen()
        serving.append(threads.submit(gpu_server.serve, gpu_server.Start(choice, 0, lock, os.getpid(), None), listener))
        return address

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(gpu_client, "_start", start)
    monkeypatch.setattr(gpu_server, "_IDLE_SECONDS", 0)
    serving = []
    with (
        ThreadPoolExecutor(1) as threads,
        closing(gpu_client.SharedModels(ModelChoice(MADE, ""), "0", tmp_path)) as own,
    ):
        assert "(CUDA error: no kernel image is available for execution on the device), so the models run" in own.note
    assert [one.result() for one in serving] == [None]


def test_the_device_setting_reaches_every_model_of_the_process(monkeypatch):
    monkeypatch.setattr(devices, "_usable_device", lambda: "mps")
    with devices.device_setting("cpu"), devices.device_setting("auto"):
        assert devices.best_device() == "cpu"
    assert devices.best_device() == "mps"


@pytest.mark.parametrize(
    ("visible", "assigned", "device", "wanted"),
    [
        (["0", "1"], None, "auto", ["0", "1", "0"]),
        (["0", "1"], "1", "auto", ["1"] * 3),
        (["4", "6"], "6", "auto", ["6"] * 3),
        (["0"], "5", "auto", ["0"] * 3),
        (["0"], "0", "cpu", [None] * 3),
        ([], None, "auto", [None] * 3),
    ],
)
def test_a_task_takes_its_assigned_gpu_or_the_next(monkeypatch, visible, assigned, device, wanted):
    monkeypatch.setattr("well_spark.dataframes.task_models.visible_gpus", lambda: visible)
    resources = {"gpu": SimpleNamespace(addresses=[assigned])} if assigned else {}
    contexts = [SimpleNamespace(resources=lambda: resources, partitionId=lambda at=at: at) for at in range(3)]
    assert [*map(encoding.Task([], MADE, ExtractConfig(device=device)).gpu, contexts)] == wanted


@pytest.mark.parametrize(
    ("master", "cores", "gpus", "amount", "wanted"),
    [
        ("yarn", "16", "2", "1", GpuShare(16, 2)),
        ("yarn", "16", "1", "0.0625", GpuShare(16, 16)),
        ("yarn", None, "1", "1", GpuShare(1, 1)),
        ("spark://host:7077", None, "1", "1", GpuShare(64, 1)),
    ],
)
def test_the_cores_that_spark_leaves_idle_are_known(master, cores, gpus, amount, wanted):
    keys = "master", "executor.cores", "executor.resource.gpu.amount", "task.resource.gpu.amount"
    given = {f"spark.{key}": value for key, value in zip(keys, (master, cores, gpus, amount), strict=True) if value}
    assert promised_gpu_share(given, 64) == wanted


def pillow_for_nvjpeg(orders, mode):
    whole = [torch.from_numpy(np.array(Image.open(io.BytesIO(order.content)))).permute(2, 0, 1) for order in orders]
    return jpegs.resized_like_the_cpu(whole, orders, mode)


def red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


@pytest.mark.parametrize("device", DEVICES)
def test_the_gpu_decodes_ordinary_jpegs_as_the_cpu_does_and_leaves_it_the_rest(tmp_path, device):
    preparation = '{"image_processor_type": "ViTImageProcessor", "size": {"height": 224, "width": 200}}'
    (write_encoder(tmp_path) / "preprocessor_config.json").write_text(preparation)
    photo, whole = framed((1001, 750), "green"), encoded(framed((800, 700)), quality=95)
    ordinary = {"whole.jpg": whole, "with a film.jpg": whole + b"\xff\x01 a phone's video"}
    ordinary["profile.jpg"] = encoded(photo, icc_profile=red_and_blue_swapped(), subsampling=0)
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x112] = orientation
        ordinary[f"{orientation}.jpg"] = encoded(photo, exif=exif, restart_marker_rows=orientation % 2)
    others = {"grey.jpg": encoded(photo.convert("L")), "cmyk.jpg": encoded(photo.convert("CMYK"))}
    others |= {"rgb.jpg": encoded(photo, keep_rgb=True), "progressive.jpg": encoded(photo, progressive=True)}
    others |= {"cut.jpg": whole[:-2000], "no end.jpg": whole[:-2], "empty.jpg": b"", "png.jpg": encoded(photo, "PNG")}
    others |= {"marker.jpg": whole[:-2000] + b"\xff\xc0" + whole[-2000:], "sliver.jpg": encoded(framed((900, 50)))}
    others["small.jpg"] = encoded(framed((500, 375)))
    files, choice = files_of(others | ordinary), ModelChoice(MADE, str(tmp_path))
    wanted, models = [*Reader(LocalModels(choice, "cpu")).segments(files)], LocalModels(choice, device)
    if device == "cpu":
        models._decoder, models.decodes = pillow_for_nvjpeg, True
    models.pictures_at_once = len(files)
    found = [*Reader(models).segments(files)]
    assert [one.file.name for one in found if one.shown] == [*ordinary]
    assert [one.problem for one in found] == [one.problem for one in wanted]
    assert [one.file.name for one in found if one.problem] == ["cut.jpg", "empty.jpg", "marker.jpg"]
    for ours, theirs in ((one, other) for one, other in zip(found, wanted, strict=True) if one.keyframe):
        pixels = [models.resizing.resized(one.keyframe.picture).astype(int) for one in (ours, theirs)]
        assert np.abs(pixels[0] - pixels[1]).mean() < 1.5, ours.file.name
    thumbnails = [one.thumbnail for one in Reader(models, with_thumbnails=True).segments(files[-8:])]
    assert [Image.open(io.BytesIO(one)).size for one in thumbnails] == [(192, 144)] * 4 + [(144, 192)] * 4
    models._decoder = lambda orders, mode: None  # as when the GPU refuses them
    np.testing.assert_allclose(next(Reader(models).segments(files[-1:])).features, wanted[-1].features, atol=1e-2)


@pytest.mark.parametrize(
    ("files_a_second", "slots", "is_local", "wanted"),
    [
        (100, 16, True, [(1, 667)] * 3),
        (6400, 16, True, [(1, 667), (24, 384), (5, 80)]),
        (6400, 1, True, [(1, 1), (24, 1), (5, 1)]),
        (6400, 16, False, [(1, 667), (1, 64), (1, 64)]),
    ],
)
def test_batches_and_tasks_grow_where_files_go_fast(monkeypatch, files_a_second, slots, is_local, wanted):
    now, found = 0, []
    monkeypatch.setattr(batches, "time", SimpleNamespace(monotonic=lambda: now))
    for batch in batches.BatchPlan(30 * 32_000, 10**9, 16, slots, is_local):
        now += batch.files / files_a_second
        found.append(batch)
    assert [(one.last - one.first + 1, one.tasks) for one in found[:3]] == wanted
    assert [at for one in found for at in range(one.first, one.last + 1)] == [*range(30)]
