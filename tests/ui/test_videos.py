"""Videos on both pages, from a real run on generated files."""

import time

import pytest

from tests.browsers import until
from tests.pipeline.test_media import downloads  # noqa: F401
from tests.reviewing import ready, reviewing, stored, visit

pytestmark = pytest.mark.drill


def test_a_timeline_chooses_the_moment_to_play_and_to_search_by_and_the_player_leaves_the_keys_alive(
    downloads,  # noqa: F811
    tab,
    human_labels,
):
    def position():
        return tab.each("video", "one.currentTime")[0]

    with reviewing(downloads / "config.yaml", f"trusted={human_labels}") as server:
        visit(tab, server.link, "search", query="green")
        assert tab.each("[data-id=_1] .timeline i", "[one.style.left, one.style.width]") == [["40%", "40%"]]
        tab.click("[data-id=_1] .timeline i")
        until(lambda: position() > 4)
        tab.ask("void (document.querySelector('video').currentTime = 8.5)")
        time.sleep(0.5)
        assert position() >= 8.5
        tab.click("video")
        until(lambda: not tab.texts("video:focus"))
        ready(tab)
        tab.press("y")
        assert stored(tab, human_labels, 1) == [["_1", "green", "1"]]

        tab.press("u")
        ready(tab)
        tab.press("mg")
        tab.shows("h1", "like _1 at 0:04–0:08")
        found = ready(tab)[:8]
        assert {int(item[1:]) % 3 for item in found} == {1}  # the green ones
        assert {tab.text(f"[data-id={item}] .time") for item in found} == {"0:04–0:08"}

    tab.open(f"{(downloads / 'out/report.html').as_uri()}#green")
    card = "#top [data-id=_1]"
    item, file = tab.texts(f"{card} .source")
    assert (item, "[_1]" in file, (downloads / "my videos" / file).is_file()) == ("_1", True, True)
    assert (tab.texts(f"{card} .time"), len(tab.texts(f"{card} .timeline i"))) == (["0:04–0:08"], 1)
