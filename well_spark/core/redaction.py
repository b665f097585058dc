"""Keeps credentials in URIs out of whatever is printed or stored."""

import re

_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:@]*:(?!\d+/)[^\s]*|[^\s/@]+)@")
_SECRET_PARAMETER = re.compile(r"(?i)([?&;][\w.-]*(?:password|pwd|secret|token|key|sig|credential)[\w.-]*=)[^\s&;\"']+")


def redact(text: str) -> str:
    return _SECRET_PARAMETER.sub(r"\1***", _USER_INFO.sub("***@", text))
