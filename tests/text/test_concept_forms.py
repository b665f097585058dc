import pytest

from well_spark.core.errors import InputError
from well_spark.text.concepts import format_concepts, parse_concepts
from well_spark.text.names import parents_of
from well_spark.text.query import parse_query

TREE = ["footwear", "footwear > heels", "footwear > heels > wedges", "footwear > boots", "bags"]


def names_in(text):
    return [concept.name for concept in parse_concepts(text, "c")]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(TREE),
        "footwear\n\theels\n\t\twedges\n\tboots\nbags",
        "  footwear\r\n    heels\r\n\r\n      wedges\r\n    boots\r\n  bags",
        "footwear,,\n,heels,\n,,wedges\n,boots,\nbags,,",
        "- footwear\n  - heels\n    * wedges\n  - boots\n- bags",
        "---\ncategories:\n  footwear:\n    - heels:\n        - wedges\n    - boots\n  bags:",
        "[Things]\n\tfootwear\n\t\t[By height]\n\t\t\theels\n\t\t\t\twedges\n\t\tboots\n[Others]\n\tbags",
    ],
)
def test_a_tree_in_any_layout(text):
    assert names_in(text) == TREE


@pytest.mark.parametrize(
    "text",
    [
        '{"0": "dog", "1": "no", "2": "traffic light"}',
        '{\n\t"dog": 0,\n\t"no": 1,\n\t"traffic light": 2\n}',
        '[\n  "dog",\n  "no",\n  "traffic light"\n]',
        "CLASSES = ['dog', 'no', 'traffic light']",
        "{0: 'dog',\n 1: 'no',\n 2: 'traffic light'}",
        '{"model_type": "vit", "id2label": {"0": "N/A", "1": "dog", "2": "no", "3": "traffic light"}}',
        '{"0": ["n00000001", "dog"], "1": ["n00000002", "no"], "2": ["n00000003", "traffic light"]}',
        '{"images": [], "categories": [{"id": 1, "name": "dog"}, {"name": "no"}, {"name": "traffic light"}]}',
        "path: ../data  # root\nnames:\n  0: dog\n  1: no\n  2: traffic light",
        "nc: 3\nnames: [dog, no, traffic light]",
        "item {\n id: 1\n name: 'dog'\n}\nitem { name: \"/m/01\" display_name: \"no\" }\nitem{name:'traffic light'}",
        "Spring catalogue\n\nconcept\ndog\nno\ntraffic light",
        "0: dog\n1: no\n2: traffic light",
        "dog: 1\nno: 2\ntraffic light: 3",
        'Class Name\n"dog"\n no\ntraffic light',
    ],
)
def test_a_label_map_gives_its_names(text):
    assert names_in(text) == ["dog", "no", "traffic light"]


@pytest.mark.parametrize(
    "line", ["{0} {1}", "{0}\t{1}", "{0};{1}", "{0}.0,{1}", "{0}.{1}", "{0} - {1}", "{1},{0}", "{1} {0}", "[{0}] {1}"]
)
def test_a_class_number_is_neither_matched_nor_embedded(line):
    text = "\n".join(line.format(*pair) for pair in enumerate(["dog", "cat", "traffic light"]))
    concepts = parse_concepts(text, "c")
    assert [(*one.names, *one.phrases) for one in concepts] == [("dog",) * 2, ("cat",) * 2, ("traffic light",) * 2]
    assert parse_query("cat", [one.name for one in concepts]).columns == [1]


@pytest.mark.parametrize(
    "names", [["2 doors", "4 doors"], ["7 up", "cola", "water"], ["Boeing 747", "Airbus 320"], ["AC/DC", "t-shirt/top"]]
)
def test_a_name_keeps_its_own_number_or_slash(names):
    assert [one.names for one in parse_concepts("\n".join(names), "c")] == [(name,) for name in names]


def test_a_path_is_matched_by_its_last_part_and_belongs_to_its_nearest_listed_ancestor():
    text = "1 - Food, Drink\n412 - food, drink>Bakery > Bread: loaf\nMen > Shoes\nWomen > Shoes"
    concepts = parse_concepts(text, "c")
    assert [one.names for one in concepts] == [("Food", "Drink"), ("Bread",), ("Shoes",), ("Shoes",)]
    assert [one.phrases[0] for one in concepts[1:]] == ["Bread", "Shoes (Men)", "Shoes (Women)"]
    assert parents_of([one.name for one in concepts]) == {concepts[1].name: concepts[0].name}


def test_an_indented_list_has_synonyms_and_groups():
    text = "[one of: kind]\nfootwear\n\t{shoes}\n\t[one of: heel]\n\thigh\n\tflat\nbags\n\ttote\n[Places]\n\tbeach"
    concepts = parse_concepts(text, "c")
    assert [one.group for one in concepts] == ["kind", "heel", "heel", "kind", None, None]
    assert concepts[0].aliases == ("shoes",)
    assert parse_concepts(format_concepts(concepts), "c") == concepts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a > b > a", 'line 1: a cycle.*"a" twice'),
        ("a > b\nb > c\nc > A", "line 1, line 2, line 3: a cycle|line [23], line [13], line [12]: a cycle"),
        (" > ".join(f"x{at}" for at in range(21)), "more than 20 levels"),
        ("\n".join("\t" * at + f"x{at}" for at in range(500)), "line 21: .*more than 20 levels"),
        ("a >  > b", "empty part"),
        ("[one of: x]\na\na > b", "line 3.*both in the group"),
        ("Animals|dog", "another separator"),
        ("Animals\nAnimals/dog\nAnimals/cat", 'paths with "/"'),
        ("Animals,dog\nAnimals,cat", "columns"),
        ("id,name,parent\n1,dog,", "header of a table"),
        ("label\ndog", "may be a header"),
        ("dog, cat, beach", "several names"),
        ("1. Footwear\n1.1 Heels\n1.2 Boots", "numbered outline"),
        ("gid://shop/Category/1 : Animals > Dogs", "address"),
        ("<?xml version='1.0'?>\n<keywords/>", "XML"),
        ("footwear\n├── heels", "drawn tree"),
        ('{"footwear": ["heels", "boots"]}', "no class names"),
        ('[{"name": "footwear", "children": []}]', "no class names"),
        ('{"0": "dog", "1": ', "cannot be read"),
        ("[" * 100_000, "cannot be read"),
        ("dog\n{puppy}", "line 2: a synonym"),
    ],
    ids=lambda value: value[:20],
)
def test_any_other_form_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_concepts(text, "c")
