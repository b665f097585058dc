"""OpenAI-compatible servers on loopback: a mock, and a real one."""

import base64
import io
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from PIL import Image


def completion(text, tokens=None, finish="stop"):
    """`tokens` has the likeliest first ones, with their log probabilities."""
    likeliest = tokens and {"content": [{"top_logprobs": [{"token": k, "logprob": v} for k, v in tokens.items()]}]}
    return 200, json.dumps(
        {"choices": [{"message": {"content": text}, "logprobs": likeliest, "finish_reason": finish}]}
    )


@contextmanager
def mock_server(respond):
    """`respond` takes a call, and gives a status, a text and perhaps headers; or None, to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            image, text = body["messages"][0]["content"]
            file = base64.b64decode(image["image_url"]["url"].removeprefix("data:image/jpeg;base64,"))
            call = SimpleNamespace(path=self.path, headers=self.headers, body=body, file=file, question=text["text"])
            call.picture = Image.open(io.BytesIO(file))
            server.calls.append(call)
            if response := respond(call):
                self.send_response(response[0])
                for name, value in dict(*response[2:], **{"Content-Length": len(response[1].encode())}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response[1].encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def transformers_server(folder):
    """The real `transformers serve`. Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(1)
            assert process.poll() is None, (folder / "server.log").read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
