"""XMP: the keywords and captions of photo managers, and sidecars that give them our tags."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple
from xml.dom import XML_NAMESPACE, XMLNS_NAMESPACE
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import escape

from defusedxml import DefusedXmlException, ElementTree, minidom

from well_spark.media.pictures import BrokenFile
from well_spark.media.stock_text import is_stock_comment
from well_spark.text.names import path_of

PARENT = "well-spark"  # the parent of our tags in a keyword tree, which identifies them after a manager's edit
_NOT_TYPED = (PARENT, "darktable", "_Digikam_Internal_Tags_")  # the parents of the keywords that programs add
_NAMES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
}
_HEADLINE = "{http://ns.adobe.com/photoshop/1.0/}Headline"
_CAPTION, _COMMENT = "{http://ns.adobe.com/tiff/1.0/}ImageDescription", "{http://ns.adobe.com/exif/1.0/}UserComment"
_TREES = (("lr:hierarchicalSubject", "Bag", "|"), ("digiKam:TagsList", "Seq", "/"))
_KEYWORDS = ("dc:subject", *(name for name, *_ in _TREES))
_PADDING = re.compile(rb"^\s+|(?<=>)[\s\0]{2,}$|(?<=[^\0]>)\0$")
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")  # in XML
_UNSEALED_FRAME = "9ceb77f54a0d2742"


class Typed(NamedTuple):
    """The text that people typed for one photo or video."""

    titles: Sequence[str] = ()
    descriptions: Sequence[str] = ()
    tags: Sequence[str] = ()
    exported: Sequence[str] = ()  # the tags that well-spark or a photo manager added

    @classmethod
    def joined(cls, parts: Sequence["Typed"]) -> "Typed":
        return cls(*([text for part in parts for text in getattr(part, field)] for field in cls._fields))


def _parsed(content: bytes) -> Element:
    try:
        return ElementTree.fromstring(_PADDING.sub(b"", content), forbid_dtd=True)
    except DefusedXmlException:
        raise BrokenFile("XMP with a document type, whose entities are never expanded") from None
    except (ParseError, ValueError, LookupError):
        raise BrokenFile("not whole XMP") from None


def read_xmp(content: bytes) -> Typed:
    root = _parsed(content)
    keywords = of_keywords(_values(root, "dc:subject"), [_values(root, name) for name, *_ in _TREES])
    comments = [text for name in (_CAPTION, _COMMENT) for text in _values(root, name) if not is_stock_comment(text)]
    titles = [*_values(root, "dc:title"), *_values(root, _HEADLINE)]
    return keywords._replace(titles=titles, descriptions=[*_values(root, "dc:description"), *comments])


def of_keywords(flat: Sequence[str], trees: Sequence[Sequence[str]]) -> Typed:
    """From flat keywords, and the paths of Lightroom's tree and of digiKam's. A manager repeats a path's parts flat."""
    own, exported = list[str](), [tag for tag in flat if "|" in tag and tag.partition("|")[0] in _NOT_TYPED]
    for paths, (*_, separator) in zip(trees, _TREES, strict=True):
        for first, *rest in (path.split(separator) for path in paths):
            if first in _NOT_TYPED:
                exported += [first, *rest, separator.join(rest), separator.join([first, *rest])]
            else:
                own += [first, *rest]
    return Typed(tags=[*flat, *own], exported=[tag for tag in exported if tag not in own])


def _values(root: Element, name: str) -> list[str]:
    """A property is an element, or an attribute of its description."""
    prefix, _, local = name.partition(":")
    name = f"{{{_NAMES[prefix]}}}{local}" if prefix in _NAMES else name
    texts = [text for element in root.iter(name) for text in element.itertext()]
    return [text.strip() for text in (*texts, *(one.get(name, "") for one in root.iter())) if text.strip()]


def sidecar(tags: Sequence[str], packets: Sequence[bytes] = (), typed: Sequence[Typed] = ()) -> bytes:
    """Our tags, with all that the photo has already: a manager may read a sidecar in place of the photo's own data.

    `packets` are its XMP, of which the first that has a property wins. `typed` is its text in other standards.
    """
    roots, read = [*map(_parsed, packets)], [*typed, *map(read_xmp, packets)]
    titles, descriptions, _, exported = Typed.joined(read)
    paths = [
        tuple(path.split(separator))
        for root in roots
        for name, _, separator in _TREES
        for path in _values(root, name)
        if path.split(separator)[0] != PARENT
    ]
    flat = [*(word for root in roots for word in _values(root, "dc:subject")), *(path[-1] for path in paths)]
    flat = [word for one in (*flat, *(word for one in typed for word in one.tags)) if (word := one.strip())]
    flat = [word for word in flat if word not in exported]
    # A manager that finds a tree reads no flat keywords.
    paths += [(word,) for word in flat if not any(word in path or word == "|".join(path) for path in paths)]
    ours = [path_of(" ".join(re.sub(r"[|/]", " ", _UNWRITABLE.sub(" ", tag)).split())) for tag in tags]
    paths += [(PARENT, *path) for path in ours]
    lists = [_listed("dc:subject", "Bag", [*flat, *(path[-1] for path in ours)])]
    lists += [_listed(name, kind, map(separator.join, paths)) for name, kind, separator in _TREES]
    for name, texts in (("dc:title", titles), ("dc:description", descriptions)):
        if not any(_values(root, name) for root in roots):
            lists += [_listed(name, "Alt", [text]) for text in texts if text.strip()][:1]
    spaces = "".join(f' xmlns:{prefix}="{uri}"' for prefix, uri in _NAMES.items())
    written = {*_KEYWORDS, *(name for name in ("dc:title", "dc:description") if f"<{name}>" in "".join(lists))}
    body = (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n<rdf:RDF{spaces}>\n{"".join(_copied_descriptions(packets, written))}'
        f'<rdf:Description rdf:about="">\n{"".join(lists)}</rdf:Description>\n</rdf:RDF>\n</x:xmpmeta>\n'
    )
    return _sealed(body.encode())


def _listed(name: str, kind: str, values: Iterable[str]) -> str:
    language = ' xml:lang="x-default"' * (kind == "Alt")
    items = (f" <rdf:li{language}>{escape(_UNWRITABLE.sub(' ', one))}</rdf:li>\n" for one in dict.fromkeys(values))
    return f"<{name}><rdf:{kind}>\n{''.join(items)}</rdf:{kind}></{name}>\n"


def _copied_descriptions(packets: Sequence[bytes], written: Iterable[str]) -> Iterator[str]:
    """Copies the packets' descriptions, less the properties that are `written` or that an earlier one has."""
    taken = {(_NAMES[prefix], local) for prefix, _, local in (name.partition(":") for name in written)}
    documents = (minidom.parseString(_PADDING.sub(b"", packet), forbid_dtd=True) for packet in packets)
    for top in (top for document in documents for top in document.getElementsByTagNameNS(_NAMES["rdf"], "RDF")):
        for description in (one for one in top.childNodes if one.localName == "Description"):
            for part in [*description.attributes.values(), *description.childNodes]:
                if (name := (part.namespaceURI, part.localName)) in taken or name == (_NAMES["rdf"], "about"):
                    is_attribute = part.nodeType == part.ATTRIBUTE_NODE
                    description.removeAttributeNode(part) if is_attribute else description.removeChild(part)
                elif part.namespaceURI not in (None, XMLNS_NAMESPACE, XML_NAMESPACE):
                    taken.add(name)
            for outer in (top, top.parentNode):
                for key, uri in (outer.attributes or {}).items():
                    if key.startswith("xmlns") and not description.hasAttribute(key):
                        description.setAttribute(key, uri)
            description.setAttribute(f"{description.prefix or 'rdf'}:about", "")
            yield f"{description.toxml()}\n"


def _sealed(body: bytes) -> bytes:
    return body + f"<!-- {PARENT} {sha256(body).hexdigest()[:16]} -->\n".encode()


def is_our_sidecar(content: bytes) -> bool:
    """Whether well-spark wrote this sidecar, and no other program has changed it since."""
    if content == _sealed(content.rpartition(b"<!--")[0]):
        return True
    # Sidecars without a seal hold only our tags, in one frame.
    if sha256(re.sub(rb" *<rdf:li>.*\n", b"", content)).hexdigest()[:16] != _UNSEALED_FRAME:
        return False
    with suppress(BrokenFile):
        return {*(found := read_xmp(content)).tags} <= {*found.exported}
    return False
