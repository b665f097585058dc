"""A small WebHDFS server over a folder, so that Hadoop's real client has a store that is not the local disk."""

import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


def _status(path, name=""):
    stat = path.stat()
    return {
        "pathSuffix": name,
        "type": "DIRECTORY" if path.is_dir() else "FILE",
        "length": 0 if path.is_dir() else stat.st_size,
        "modificationTime": int(stat.st_mtime * 1000),
        **{"accessTime": 0, "blockSize": 2**27, "replication": 1, "owner": "a", "group": "a", "permission": "755"},
    }


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code, content=b"", **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(code)  # with no Content-Type: the client in Spark's jars lacks the class that parses one
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def upload(self):
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def serve(self):
        url = urlsplit(self.path)
        query, root = dict(parse_qsl(url.query)), self.server.root
        path, operation = root / unquote(url.path).removeprefix("/webhdfs/v1").lstrip("/"), query["op"]
        if operation in ("CREATE", "OPEN") and "data" not in query:
            return self.answer(307, Location=f"http://{self.headers['Host']}{self.path}&data=true")
        if operation == "CREATE":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.upload())
            return self.answer(201)
        try:
            self.answer(200, self.result(operation, path, query))
        except (FileNotFoundError, NotADirectoryError):
            fault = {"exception": "FileNotFoundException", "javaClassName": "java.io.FileNotFoundException"}
            self.answer(404, {"RemoteException": fault | {"message": url.path}})
        except ConnectionError:
            pass  # a reader that has what it needs hangs up

    def result(self, operation, path, query):
        match operation:
            case "OPEN":
                return path.read_bytes()[int(query.get("offset", 0)) :]
            case "GETFILESTATUS":
                return {"FileStatus": _status(path)}
            case "LISTSTATUS" | "LISTSTATUS_BATCH":
                listed = [_status(one, one.name) for one in path.iterdir()] if path.is_dir() else [_status(path)]
                listing = {"FileStatuses": {"FileStatus": listed}}
                return listing | {"DirectoryListing": {"partialListing": listing, "remainingEntries": 0}}
            case "GETCONTENTSUMMARY":
                size = sum(one.stat().st_size for one in [path, *path.rglob("*")] if one.is_file())
                counts = dict.fromkeys(("fileCount", "directoryCount", "quota", "spaceConsumed", "spaceQuota"), 1)
                return {"ContentSummary": counts | {"length": size}}
            case "GETFILEBLOCKLOCATIONS":
                return {"BlockLocations": {"BlockLocation": []}}
            case "GETHOMEDIRECTORY":
                return {"Path": "/"}
            case "MKDIRS":
                path.mkdir(parents=True, exist_ok=True)
            case "RENAME":
                shutil.move(path, self.server.root / query["destination"].lstrip("/"))
            case "DELETE":
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return {"boolean": True}

    do_GET = do_PUT = do_DELETE = serve


@contextmanager
def webhdfs(root):
    """Yields the URI of `root`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.root = root
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"webhdfs://127.0.0.1:{server.server_port}"
        server.shutdown()
