"""The English plurals that a stemmer does not lead back to their singular."""

import re

# These also end longer words, as in "fireman" and "bookshelf".
_ENDINGS = """
    man:men child:children knife:knives wife:wives shelf:shelves wolf:wolves scarf:scarves loaf:loaves calf:calves
    hoof:hooves tooth:teeth foot:feet mouse:mice goose:geese eau:eaux
"""
_WORDS = """
    person:people ox:oxen louse:lice elf:elves half:halves leaf:leaves sheaf:sheaves thief:thieves dwarf:dwarves
    wharf:wharves cactus:cacti fungus:fungi octopus:octopi hippopotamus:hippopotami nucleus:nuclei stylus:styli
    larva:larvae alga:algae antenna:antennae nebula:nebulae vertebra:vertebrae formula:formulae pupa:pupae
    bacterium:bacteria aquarium:aquaria stadium:stadia phenomenon:phenomena oasis:oases crisis:crises
    matrix:matrices vortex:vortices helix:helices quiz:quizzes fez:fezzes lens:lenses gas:gases atlas:atlases
    canvas:canvases iris:irises ibis:ibises mantis:mantises trellis:trellises pelvis:pelvises thermos:thermoses
    rhinoceros:rhinoceroses christmas:christmases
"""
_NOT_COMPOUNDS = re.compile(r"[aoy]men|[as]?emen|(ra|sta|abdo|speci|bitu|lu|hy|car)men|(hu|ro|ger|sha|otto|cai|o|a)man")


def _both_ways(pairs: str) -> dict[str, str]:
    plurals = dict(pair.split(":") for pair in pairs.split())
    return plurals | {plural: singular for singular, plural in plurals.items()}


_OTHER_ENDING, _OTHER_WORD = _both_ways(_ENDINGS), _both_ways(_WORDS)
_ENDING = re.compile(f"({'|'.join(_OTHER_ENDING)})$")


def other_number(word: str) -> str | None:
    """The plural of "knife" or the singular of "buses". None where the stemmer needs no help."""
    if word in _OTHER_WORD:
        return _OTHER_WORD[word]
    if (ending := _ENDING.search(word)) and not _NOT_COMPOUNDS.fullmatch(word):
        return word[: ending.start()] + _OTHER_ENDING[ending[0]]
    if re.search(r"[^aeo]us(es)?$", word):
        return word[:-2] if word.endswith("es") else f"{word}es"
    return None
