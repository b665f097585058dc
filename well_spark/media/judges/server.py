"""A judge behind an OpenAI-compatible server. `http.client` follows no redirect and uses no proxy."""

import base64
import io
import json
import os
import re
import ssl
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from threading import Event
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from PIL import Image

from well_spark.core.errors import InputError, RunError
from well_spark.media.judges.questions import Reply, Unanswered, of_text, of_tokens

KEY = "WELL_SPARK_JUDGE_KEY"
PAUSES = (1, 2, 4, 8)  # seconds, before each further try
LIMITED_PAUSES = (*PAUSES, 16, 32, 64)  # under a rate limit, which is often by the minute
LONGEST_WAIT = 300
_MOST_BYTES = 2**20
# Not every server takes every option. The first set that one takes is kept.
_BRIEF = {"max_tokens": 16, "temperature": 0}
_LOW = {"detail": "low"}  # OpenAI would cut the picture into tiles, at nine times the tokens
_OPTIONS: tuple[tuple[dict[str, Any], dict[str, str]], ...] = (  # those of the request, and those of its picture
    (_BRIEF | {"logprobs": True, "top_logprobs": 5}, _LOW),
    (_BRIEF, _LOW),
    ({}, _LOW),
    ({}, {}),
)
_FILTERED = re.compile(r"(?i)content[_ ](filter|policy|management)|safety system|flagged_input|input was flagged")


class _Response(NamedTuple):
    status: int  # 0 if none came
    text: str
    retry_after: str = ""


class ServerJudge:
    """Threads may share it. Once `stopped` is set, none waits for another try."""

    def __init__(self, url: str, model: str, timeout: float, stopped: Event) -> None:
        self._url, self._model, self._timeout, self._stopped, self._first = url, model, timeout, stopped, 0
        is_openai = urlsplit(url)[:2] == ("https", "api.openai.com")  # no other server may see that key
        name = "OPENAI_API_KEY" if is_openai and KEY not in os.environ else KEY
        self._key = os.environ.get(name, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{name} holds a space, or a character that no key has. Set it to the key alone.")

    def __call__(self, picture: Image.Image, question: str) -> Reply:
        address, is_cut = _inline(picture), False
        for at, (options, of_picture) in enumerate(_OPTIONS):
            if at < self._first or (is_cut and options):
                continue
            image = {"type": "image_url", "image_url": {"url": address} | of_picture}
            messages = [{"role": "user", "content": [image, {"type": "text", "text": question}]}]
            body = json.dumps({"model": self._model, "messages": messages} | options).encode()
            status, text, _ = self._post_with_retries(body)
            if status == 200:
                reply, is_cut = _read(text)
                if reply.label is not None:
                    self._first = max(at, self._first)
                # A model that reasons first needs more room. Servers give its cut reasoning as the reply, or nothing.
                if reply.label is not None or not is_cut or not options:
                    return reply
            elif _is_filtered(status, text):
                return Reply(None, None, _brief(text))
            elif status not in (400, 422):
                break
        raise Unanswered(f"status {status}: {_brief(text)}" if status else text)

    def _post_with_retries(self, body: bytes) -> _Response:
        """Retries while that may help, and raises for a fault that every other question would meet too."""
        tries = 0
        while True:
            status, text, retry_after = response = self._post(body)
            self._raise_if_fatal(status, text)
            pauses = LIMITED_PAUSES if status == 429 else PAUSES if status in (0, 408) or status >= 500 else ()
            if tries >= len(pauses):
                return response
            pause: float = pauses[tries]
            with suppress(ValueError):
                pause = max(pause, float(retry_after))
            if pause > LONGEST_WAIT:
                raise RunError(f"{self._url} asks to wait {pause:,.0f} s. Run again then: the answers so far are kept.")
            if self._stopped.wait(pause):
                return response
            tries += 1

    def _raise_if_fatal(self, status: int, text: str) -> None:
        if 300 <= status < 400:
            remedy = "Pictures follow no redirect: set `judge.url` to the final address"
        elif status == 429 and "insufficient_quota" in text:
            remedy = "No wait mends that: add credit to the account, and run again. The answers so far are kept"
        elif status in (401, 402, 403) and not _is_filtered(status, text):
            remedy = f"Set {KEY} to a key that may use {self._model}"
        elif status in (404, 405):
            remedy = "Check `judge.model`, and `judge.url`, which usually ends in /v1"
        else:
            return
        raise InputError(f"{self._url} answers with status {status} ({_brief(text) or 'no text'}). {remedy}.")

    def _post(self, body: bytes) -> _Response:
        url = urlsplit(self._url)
        path = f"{url.path.rstrip('/').removesuffix('/chat/completions')}/chat/completions{'?' * bool(url.query)}"
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        connection_class = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            with closing(connection_class(url.netloc, timeout=self._timeout)) as connection:
                connection.request("POST", path + url.query, body, headers)
                with connection.getresponse() as response:
                    text = self._without_key(response.read(_MOST_BYTES).decode(errors="replace"))
                    return _Response(response.status, text, response.getheader("Retry-After", ""))
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"{self._url}: its certificate is not trusted ({error.verify_message}). Check `judge.url`, "
                "or name its authority's certificate in SSL_CERT_FILE."
            ) from None
        except TimeoutError:
            return _Response(0, f"no reply within `judge.timeout_seconds`, {self._timeout:g} s")
        except (OSError, HTTPException) as error:
            return _Response(0, _brief(self._without_key(str(error) or type(error).__name__)))

    def _without_key(self, text: str) -> str:
        """Hides the key, which servers quote when they refuse it. A short key is a placeholder, and is left alone."""
        for spelling in (self._key, self._key.replace("/", r"\/")) if len(self._key) >= 8 else ():
            text = text.replace(spelling, "***")
        return text


def _is_filtered(status: int, text: str) -> bool:
    """Whether the server refuses this picture alone. OpenRouter says so with status 403."""
    return status in (400, 403) and bool(_FILTERED.search(text))


def _inline(picture: Image.Image) -> str:
    """Encodes only the pixels as a data URL, so that a file's captions and GPS position are never sent."""
    Image.frombytes(picture.mode, picture.size, picture.tobytes()).save(file := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _read(text: str) -> tuple[Reply, bool]:
    """Returns the reply, and whether it was cut short."""
    try:
        choice = json.loads(text)["choices"][0]
        message = choice.get("message") or {"refusal": choice["finish_reason"]}  # as from Gemini's filter
        said = message.get("content") or message.get("refusal") or ""
        reply = of_text(said if isinstance(said, str) else " ".join(part.get("text", "") for part in said))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unanswered(f"no chat completion: {_brief(text)}") from None
    with suppress(LookupError, TypeError, AttributeError):
        weighed = of_tokens((one["token"], one["logprob"]) for one in choice["logprobs"]["content"][0]["top_logprobs"])
        if weighed and weighed.label == reply.label:  # "No one can tell" begins with a no too
            reply = reply._replace(probability=weighed.probability)
    return reply, choice.get("finish_reason") == "length"


def _brief(text: str) -> str:
    return " ".join("".join(one if one.isprintable() else " " for one in text[:2000]).split())[:200]
