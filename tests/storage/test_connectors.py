"""Arrow's direct route to S3, against a small store that is as particular as some real ones."""

import os
import pickle
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pyarrow.fs import AwsStandardS3RetryStrategy

from well_spark.core.errors import InputError
from well_spark.inputs.features import _read_vectors
from well_spark.model.detectors import opening
from well_spark.pipeline.failure import explain
from well_spark.storage.connectors import plain_s3
from well_spark.storage.parquet_files import Piece

ROOT = Path(__file__).parents[2]


class Particular(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code):
        self.send_response(code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_HEAD(self):
        self.answer(503 if "busy" in self.path else 200)

    def do_PUT(self):
        if "aws-chunked" in self.headers.get("Content-Encoding", ""):
            return self.answer(400)
        self.server.stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with ThreadingHTTPServer(("127.0.0.1", 0), Particular) as server:
        server.stored, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def arrow(store, **options):
    keys = {"access_key": "a", "secret_key": "b", "region": "us-east-1"}
    return plain_s3(**keys, endpoint_override=store.url, allow_delayed_open=True, **options)


def test_a_task_writes_to_a_store_that_refuses_chunks(store, monkeypatch):
    sent = pickle.dumps(arrow(store))
    monkeypatch.delenv("AWS_REQUEST_CHECKSUM_CALCULATION")  # as on another host
    with pickle.loads(sent).open_output_stream("bucket/file") as file:
        file.write(b"rows")
    assert store.stored == {"/bucket/file": b"rows"}


def test_a_busy_store_is_no_bad_input(store):
    system = arrow(store, retry_strategy=AwsStandardS3RetryStrategy(1))
    with pytest.raises(OSError, match="503") as features:
        list(_read_vectors(["id", "features"], 1, False, [Piece("s3a://bucket/busy.parquet", system)]))
    with pytest.raises(InputError) as detectors, opening("s3a://bucket/busy"):
        system.open_input_file("bucket/busy/detectors.json")
    by_spark = Exception(
        "[FAILED_READ_FILE.NO_HINT] Encountered error while reading file s3a://bucket/busy.csv. \n"
        "Caused by: software.amazon.awssdk.services.s3.model.S3Exception: (Service: S3, Status Code: 503)"
    )
    for error in (features.value, detectors.value, by_spark):
        status, message = explain(error)
        assert (status, "503" in message, "Run again" in message) == (1, True, True)
    assert explain(InputError('row 3: "AWS Error x" is no number')).status == 2


PROGRAM = """
import sys
from well_spark.pipeline.session import spark_session
from well_spark.storage.locations import Session

with spark_session(dict(pair.split("=") for pair in sys.argv[1:])) as spark:
    print([Session(lambda: spark, False).at(f"s3a://{name}/file").arrow is not None for name in ("open", "secret")])
"""


@pytest.mark.drill
def test_encryption_that_a_credential_provider_asks_for_is_left_to_hadoop(store, tmp_path):
    def call(*line):
        variables = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
        return subprocess.run(line, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    vault, shell = f"localjceks://file{tmp_path}/s3.jceks", "org.apache.hadoop.security.alias.CredentialShell"
    entry = ["fs.s3a.encryption.algorithm", "-value", "AES256", "-provider", vault]
    call(Path(sys.executable).with_name("spark-class"), shell, "create", *entry)
    settings = [f"endpoint={store.url}", "endpoint.region=us-east-1", "path.style.access=true", "access.key=a"]
    settings += ["secret.key=b", f"bucket.secret.security.credential.provider.path={vault}"]
    jars = f"spark.driver.extraClassPath={call(ROOT / 'docker/servers', 's3')}/*"
    said = call(sys.executable, "-c", PROGRAM, jars, *(f"spark.hadoop.fs.s3a.{one}" for one in settings))
    assert said == "[True, False]"
