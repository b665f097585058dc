"""A generated raw file, laid out as cameras do it: a preview first, and the sensor's values below it."""

import io

import numpy as np
import tifffile

_XYZ_TO_SRGB = 32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570


def dng(image, preview, orientation=1, packet=b""):
    linear = (np.asarray(image) / 255) ** 2.2 * 4095
    mosaic = linear[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = linear[::2, ::2, 0], linear[1::2, 1::2, 2]
    camera = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50721, "2i", 9, [part for value in _XYZ_TO_SRGB for part in (value, 10_000)]),
        (50728, "2I", 3, [1] * 6),
        (50778, "H", 1, 21),
        *([(700, "B", len(packet), packet)] if packet else []),
    ]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(np.asarray(preview), subfiletype=1, subifds=1, extratags=camera, metadata=None)
        writer.write(mosaic.astype(np.uint16), photometric="cfa", extratags=sensor, metadata=None)
    return file.getvalue()
