import io

import numpy as np
import pytest

from tests.footage import picture, tone, write_encoder, write_video
from well_spark.provenance import Extraction, Sampling

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')


def test_an_unchanged_frame_is_encoded_once(tmp_path, monkeypatch):
    from well_spark.media.encoder import Encoder
    from well_spark.media.segments import File, Reader

    rng, counts, prepare = np.random.default_rng(0), [], Encoder.prepare
    monkeypatch.setattr(Encoder, "prepare", lambda self, some: counts.append(len(some)) or prepare(self, some))
    scenes = [(picture(colour, rng), 8) for colour in ("red", "blue")]
    content = write_video(tmp_path / "a.mp4", scenes, options={"qp": "0"}).read_bytes()
    reader = Reader(Extraction(checksum="", sampling=Sampling()), "cpu", str(write_encoder(tmp_path)), batch=3)
    found = list(reader.segments(File("a.mp4", lambda: io.BytesIO(content)) for _ in range(2)))
    assert (len(found), sum(counts)) == (16, 4)
    wanted = reader._encoder([one.keyframe.picture for one in found])
    np.testing.assert_allclose([one.features for one in found], wanted, atol=1e-4)


def test_speech_is_cut_in_its_pauses_and_nothing_is_lost():
    from well_spark.media.sound import RATE, WINDOW, between_words

    sound = np.random.default_rng(0).normal(size=70 * RATE).astype(np.float32)
    for pause in (23, 48):
        sound[pause * RATE : pause * RATE + RATE // 2] = 0
    starts, parts = zip(*between_words(iter(np.split(sound, [WINDOW * RATE, 2 * WINDOW * RATE]))), strict=True)
    assert starts == pytest.approx([0, 23.25, 48.25], abs=0.25)
    np.testing.assert_array_equal(np.concatenate(parts), sound)


def test_steady_noise_is_no_speech():
    from well_spark.media.sound import RATE, may_be_speech

    sound = 0.05 * np.random.default_rng(0).normal(size=round(9.5 * RATE)) + tone(50, 9.5)
    sound[3 * RATE : 3 * RATE + RATE // 4] += tone(2000, 0.25)
    assert np.flatnonzero(may_be_speech(sound)).tolist() == [3]
