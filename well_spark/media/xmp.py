"""XMP: the keywords and captions of photo managers, and sidecars that give them our tags."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import escape

from defusedxml import DefusedXmlException, ElementTree

from well_spark.media.pictures import BrokenFile

PARENT = "well-spark"  # of our tags, in a manager's tree. It still tells them once the manager has written them back
_NAMES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
}
_HEADLINE = "{http://ns.adobe.com/photoshop/1.0/}Headline"
_TREES = (("lr:hierarchicalSubject", "Bag", "|"), ("digiKam:TagsList", "Seq", "/"))


class Typed(NamedTuple):
    titles: Sequence[str] = ()
    descriptions: Sequence[str] = ()
    tags: Sequence[str] = ()
    exported: Sequence[str] = ()  # those that well-spark wrote


def read_xmp(content: bytes) -> Typed:
    try:
        root = ElementTree.fromstring(re.sub(rb"^\s+|(?<=>)[\s\0]{2,}$|(?<=[^\0]>)\0$", b"", content), forbid_dtd=True)
    except DefusedXmlException:
        raise BrokenFile("XMP with a document type, whose entities are never expanded") from None
    except (ParseError, ValueError, LookupError):
        raise BrokenFile("not whole XMP") from None
    tags, exported = _values(root, "dc:subject"), []
    for name, _, separator in _TREES:
        for first, *rest in (path.split(separator) for path in _values(root, name)):
            if first == PARENT:
                exported += [first, *rest, separator.join(rest), separator.join([first, *rest])]
            else:
                tags += [first, *rest]
    return Typed(
        [*_values(root, "dc:title"), *_values(root, _HEADLINE)], _values(root, "dc:description"), tags, exported
    )


def _values(root: Element, name: str) -> list[str]:
    """A property is an element, or an attribute of its description."""
    prefix, _, local = name.partition(":")
    name = f"{{{_NAMES[prefix]}}}{local}" if prefix in _NAMES else name
    texts = [text for element in root.iter(name) for text in element.itertext()]
    return [text.strip() for text in (*texts, *(one.get(name, "") for one in root.iter())) if text.strip()]


def sidecar(tags: Sequence[str]) -> bytes:
    def listed(name: str, kind: str, prefix: str) -> str:
        items = "".join(f"    <rdf:li>{prefix}{escape(tag)}</rdf:li>\n" for tag in plain)
        return f"   <{name}><rdf:{kind}>\n{items}   </rdf:{kind}></{name}>\n"

    plain = [" ".join(re.sub(r"[|/\x00-\x1f\ufffe\uffff]", " ", tag).split()) for tag in tags]
    spaces = "".join(f'\n    xmlns:{prefix}="{uri}"' for prefix, uri in _NAMES.items() if prefix != "rdf")
    lists = [listed("dc:subject", "Bag", ""), *(listed(name, kind, PARENT + mark) for name, kind, mark in _TREES)]
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n <rdf:RDF xmlns:rdf="{_NAMES["rdf"]}">\n'
        f'  <rdf:Description rdf:about=""{spaces}\n    xmp:CreatorTool="{PARENT}">\n{"".join(lists)}'
        "  </rdf:Description>\n </rdf:RDF>\n</x:xmpmeta>\n"
    ).encode()


def is_our_sidecar(content: bytes) -> bool:
    """And no other program has changed it since."""
    try:
        return content == sidecar(_values(ElementTree.fromstring(content, forbid_dtd=True), "dc:subject"))
    except (ParseError, ValueError, LookupError):
        return False
