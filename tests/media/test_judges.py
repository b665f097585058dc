"""What a judge is asked, how its replies are read, and what becomes of a server's failures."""

import math
import threading
from types import SimpleNamespace

import pytest
from PIL import Image

from tests.judges import completion, mock_server
from well_spark.core.errors import InputError, RunError
from well_spark.media.judges.questions import Reply, Unanswered, of_text, question_of
from well_spark.media.judges.server import ServerJudge
from well_spark.text.concepts import parse_concepts

KEY = "sk-0123/456789"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("WELL_SPARK_JUDGE_KEY", KEY)


def asked(url, timeout=60, waits=None, picture=None):
    never = SimpleNamespace(wait=[].append if waits is None else waits.append)
    return ServerJudge(url, "some/model", timeout, never)(picture or Image.new("RGB", (8, 8), "red"), "Red?")


def fails(kind, message, *arguments):
    with pytest.raises(kind, match=message) as raised:
        asked(*arguments)
    return str(raised.value)


def in_turn(*responses):
    left = iter(responses)
    return mock_server(lambda call: next(left))


def test_a_question_has_the_concept_files_words():
    concepts = parse_concepts("makingPizza\ndog: puppy, -hot dog\nsku 7: =a tin of beans\n[one of: size]\nsmall", "")
    subjects = ["making Pizza", "dog (such as puppy)", "a tin of beans", "small (size)"]
    assert [question_of(one).lower() for one in concepts] == [
        f"Does this picture show {one}? Answer yes or no.".lower() for one in subjects
    ]


def test_only_a_plain_yes_or_no_counts():
    texts = {
        True: ["Yes", " yes.", "**Yes**, it does", "<think>no, wait</think>\nYes", '{"answer": "yes"}'],
        False: ["No", "NO!", "No - it is a cat", "It is a cat. The answer is no."],
        None: ["", "Yesterday", "No one can tell", "Not sure", "yes or no", "Yes/No", "Sorry, no.", "<think>Yes, "],
    }
    assert {label: [of_text(text).label for text in own] for label, own in texts.items()} == {
        label: [label] * len(own) for label, own in texts.items()
    }


def test_a_call_holds_the_pixels_and_the_question_and_uses_no_proxy(monkeypatch):
    (picture := Image.new("RGB", (30, 20), "blue")).info["comment"] = b"uploader's caption"
    tokens = {" Yes": math.log(0.5), "yes": math.log(0.1), "No": math.log(0.2), "The": math.log(0.2)}
    with in_turn(completion("Yes.", tokens)) as server, in_turn() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        assert asked(f"{server.url}/?version=2", picture=picture) == (True, pytest.approx(0.75), "Yes.")
    (call,) = server.calls
    assert (call.path, call.headers["Authorization"]) == ("/v1/chat/completions?version=2", f"Bearer {KEY}")
    assert (call.picture.size, call.question, call.body["model"]) == ((30, 20), "Red?", "some/model")
    assert b"caption" not in call.file
    assert proxy.calls == []


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(status):
    with in_turn() as other, in_turn((status, "", {"Location": f"{other.url}/chat/completions"})) as server:
        fails(InputError, "follow no redirect", server.url)
    assert other.calls == []


def test_it_waits_out_rate_limits_faults_and_time_outs():
    waits = []
    with in_turn((429, "", {"Retry-After": "7"}), (503, "busy"), None, completion("no")) as server:
        assert asked(server.url, waits=waits) == Reply(False, None, "no")
    assert waits == [7, 2, 4]
    with in_turn((429, "", {"Retry-After": "86400"})) as server:
        fails(RunError, "asks to wait 86,400 s", server.url)
    with mock_server(lambda call: (500, "out of memory")) as server:
        fails(Unanswered, "status 500: out of memory", server.url)
    assert len(server.calls) == 5
    ended = threading.Event()
    with mock_server(lambda call: ended.wait() and None) as server:
        fails(Unanswered, "timeout_seconds", server.url, 0.02)
        ended.set()


def test_options_that_a_server_refuses_are_dropped_for_good():
    def respond(call):
        if "logprobs" in call.body:
            return 400, "logprobs is not supported"
        return completion(None, finish="length") if "max_tokens" in call.body else completion("Yes")

    with mock_server(respond) as server:
        judge = ServerJudge(server.url, "m", 60, threading.Event())
        assert [judge(Image.new("RGB", (8, 8)), "?").label for _ in range(2)] == [True, True]
    assert len(server.calls) == 3 + 1


def test_refusals_are_no_answers_and_other_pages_are_no_replies():
    refusal = 200, '{"choices": [{"message": {"content": null, "refusal": "I cannot help"}}]}'
    hedge = completion("No one can tell", {"No": -0.1})
    with in_turn(refusal, hedge, (400, '{"code": "content_filter"}'), (200, "<html>")) as server:
        assert [asked(server.url)[:2] for _ in range(3)] == [(None, None)] * 3
        fails(Unanswered, "no chat completion: <html>", server.url)


def test_the_key_reaches_no_message(monkeypatch):
    with in_turn((401, f"bad key {KEY}"), completion(f"You sent {KEY}"), (404, "")) as server:
        fails(InputError, r"bad key \*\*\*.*Set WELL_SPARK_JUDGE_KEY", server.url)
        assert asked(server.url).text == "You sent ***"
        fails(InputError, "ends in /v1", server.url)
        monkeypatch.setenv("WELL_SPARK_JUDGE_KEY", f"{KEY}\n{KEY}")
        assert KEY not in fails(InputError, "the key alone", server.url)


def test_openais_key_goes_to_no_other_server(monkeypatch):
    monkeypatch.delenv("WELL_SPARK_JUDGE_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    sent = []
    with mock_server(lambda call: sent.append(call.headers["Authorization"]) or completion("Yes")) as server:
        assert asked(server.url).label
    assert sent == [None]
    urls = ("https://api.openai.com/v1", "http://api.openai.com/v1", "https://api.openai.com.example.org/v1")
    assert [ServerJudge(url, "m", 1, None)._key for url in urls] == [KEY, "", ""]  # none is called


def test_reasoning_that_is_cut_short_is_no_reply():
    def respond(call):
        return completion("The user asks", finish="length") if "max_tokens" in call.body else completion("No")

    with mock_server(respond) as server:
        assert asked(server.url).label is False
    assert len(server.calls) == 2


def test_a_flagged_picture_is_a_refusal_and_a_bad_key_or_no_credit_stops_the_run():
    flagged = 403, '{"error": {"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "Red?"}}}'
    filtered = 200, '{"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}'
    with in_turn(flagged, filtered, (403, "forbidden"), (429, '{"error": {"code": "insufficient_quota"}}')) as server:
        assert [asked(server.url).label for _ in range(2)] == [None, None]
        fails(InputError, "Set WELL_SPARK_JUDGE_KEY", server.url)
        fails(InputError, "add credit", server.url)


def test_low_detail_is_asked_for_unless_the_server_refuses_it():
    def respond(call):
        details.append(call.body["messages"][0]["content"][0]["image_url"].get("detail"))
        return (400, "unknown field") if details[-1] else completion("Yes")

    details = []
    with mock_server(respond) as server:
        assert asked(server.url).label
    assert details == ["low", "low", "low", None]
