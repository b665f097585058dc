"""What cameras and programs write where a caption or a comment belongs."""

import re

_CAPTION = re.compile(
    r"(?i)(.{0,30} )?digital (still )?camera|(sony|samsung|minolta) [cd]sc|default|untitled|image|description|"
    r"dcim[\\/].*|<.*>|exif_jpeg.*|my beautiful picture|(created|processed) with (the )?(gimp|vsco).*|maker:.*|"
    r"(dav|sdr|cof|mde|r?hdr(pl)?|[a-z]?bt|nor|ptr|ozedf|smart|vivi)(_\w+)?|[\W\d_]*|"
    r"(?s:\{\s*\".*\}|imagej=.*)"
)
# Encoders sign a comment, and phones keep their settings in it.
_COMMENT = re.compile(
    r"(?is)^(screenshot|user ?comments?|applemark|lavc[\d.]+|\w*_\d+)$|^[{\[<]|[\0-\x08\ufffd]|"
    r"\w ?[:=] ?-?\d.*[;,] ?\w+ ?[:=]|"
    r"\bjpe?g|\b(created|made|written|produced|optimized|compressed|generated|edited|resized) (with|by|using)\b|"
    r"^(file source|lead technologies|acd systems|handmade software)"
)


def is_stock_caption(text: str) -> bool:
    return bool(_CAPTION.fullmatch(text.strip()))


def is_stock_comment(text: str) -> bool:
    return is_stock_caption(text) or bool(_COMMENT.search(text.strip()[:500]))
