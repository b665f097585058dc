import pytest
from PIL import Image

from tests.footage import encoded, framed, shape_of_framed, tar
from well_spark.core.errors import InputError
from well_spark.media.pictures import BrokenFile
from well_spark.storage.locations import Session
from well_spark.ui.review.originals import as_clip, as_picture


def test_a_shards_members_are_served_and_a_format_that_browsers_lack_is_converted(tmp_path):
    image, folder = framed((200, 100)), Session(lambda: None, True).at(str(tmp_path))
    members = {"a/1.png": encoded(image, "PNG"), "2.tif": encoded(image, "TIFF"), "3.mp4": b"cut short"}
    (tmp_path / "0.tar").write_bytes(tar(members))
    file, kind = as_picture(folder / "0.tar/a/1.png")
    assert (file.read(), kind) == (members["a/1.png"], "image/png")
    file, kind = as_picture(folder / "0.tar/2.tif")
    assert (Image.open(file).format, kind, shape_of_framed(Image.open(file))) == ("JPEG", "image/jpeg", (200, 100))
    with pytest.raises(BrokenFile, match="not a video"):
        as_clip(folder / "0.tar/3.mp4", 0, 1)
    with pytest.raises(InputError, match="no longer there"):
        as_picture(folder / "0.tar/4.png")
