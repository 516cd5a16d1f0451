"""Buckets on loopback: moto's S3, and a mock of the few GCS calls that tensorstore makes.

Each has the bucket `bucket`; `forbidden` refuses everything. Set `fail_every` for 503s. GCS also
takes a `delay` in seconds for each request, and lists the bytes of each ranged read in `reads`.
"""

import contextlib
import itertools
import json
import logging
import re
import threading
import time
import types
import urllib.parse

import pytest
import requests
from helpers import Quiet, serving


def _faults():
    requests_seen = itertools.count(1)
    control = types.SimpleNamespace(fail_every=0, failures=0, delay=0, reads=[])

    def fails():
        if control.fail_every and next(requests_seen) % control.fail_every == 0:
            control.failures += 1
            return True
        return False

    return control, fails


@pytest.fixture
def gcs(store, monkeypatch):
    with serving_gcs() as control:
        for name, value in control.environment.items():
            monkeypatch.setenv(name, value)
        yield control


@contextlib.contextmanager
def serving_gcs():
    control, fails = _faults()
    objects = {}
    lock = threading.Lock()
    generations = itertools.count(1)

    def described(name):
        return {
            "name": name,
            "generation": str(objects[name][0]),
            "size": str(len(objects[name][1])),
        }

    class Handler(Quiet):
        def answer(self):
            url = urllib.parse.urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(urllib.parse.parse_qsl(url.query))
            bucket, name = re.search(r"/b/([^/]+)/o/?(.*)", url.path).groups()
            if bucket != "bucket" or fails():
                status = {"bucket": 503, "forbidden": 403}.get(bucket, 404)
                return self.reply(status, json.dumps({"error": {"code": status}}).encode())
            time.sleep(control.delay)
            with lock:
                status, content, headers = self.act(
                    query.get("name") or urllib.parse.unquote(name), query, body
                )
            self.reply(
                status,
                content if isinstance(content, bytes) else json.dumps(content).encode(),
                **headers,
            )

        def act(self, name, query, body):
            if not name:
                inside = (
                    n
                    for n in sorted(objects)
                    if query.get("startOffset", "") <= n < query.get("endOffset", "\uffff")
                )
                return 200, {"items": [described(each) for each in inside]}, {}
            generation, data = objects.get(name, (0, None))
            if data is None and self.command != "POST":
                return 404, b"", {}
            if int(query.get("ifGenerationMatch", generation)) != generation:
                return 412, b"", {}
            if int(query.get("ifGenerationNotMatch", -1)) == generation:
                return 304, b"", {}
            if self.command == "DELETE":
                del objects[name]
                return 204, b"", {}
            if self.command == "POST":
                objects[name] = next(generations), body
            if query.get("alt") != "media":
                return 200, described(name), {}
            headers = {"x_goog_generation": generation}
            if "Range" not in self.headers:
                return 200, data, headers
            first, last = self.headers["Range"][6:].split("-")
            start, stop, _ = (
                slice(int(first), int(last) + 1 if last else None)
                if first
                else slice(-int(last), None)
            ).indices(len(data))
            control.reads.append(stop - start)
            return (
                206,
                data[start:stop],
                headers | {"Content_Range": f"bytes {start}-{stop - 1}/{len(data)}"},
            )

        do_GET = do_POST = do_DELETE = answer

    with serving(Handler) as url:
        control.environment = {
            "TENSORSTORE_GCS_HTTP_URL": url,
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "test",
        }
        control.scheme = "gs"
        control.endpoint_variable = "TENSORSTORE_GCS_HTTP_URL"
        control.names = lambda: list(objects)
        yield control


@pytest.fixture
def s3(store, monkeypatch):
    import werkzeug.serving
    from moto.server import DomainDispatcherApplication, create_backend_app

    control, fails = _faults()
    moto = DomainDispatcherApplication(create_backend_app)
    lock = threading.Lock()

    def application(environ, respond):
        if (denied := environ["PATH_INFO"].startswith("/forbidden")) or fails():
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            respond("403 Forbidden" if denied else "503 Service Unavailable", [])
            return [
                b"<Error><Code>%s</Code></Error>" % (b"AccessDenied" if denied else b"SlowDown")
            ]
        with lock:  # S3's conditional writes are atomic; moto's are not by themselves.
            return list(moto(environ, respond))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = werkzeug.serving.make_server("127.0.0.1", 0, application, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    url = f"http://127.0.0.1:{server.server_port}"
    thread.start()
    settings = {
        "ENDPOINT_URL": url,
        "REGION": "us-east-1",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    def names():
        control.fail_every = 0
        return re.findall("<Key>(.*?)</Key>", requests.get(f"{url}/bucket", timeout=30).text)

    try:
        requests.post(f"{url}/moto-api/reset", timeout=30)
        requests.put(f"{url}/bucket", timeout=30).raise_for_status()
        control.scheme, control.endpoint_variable, control.names = "s3", "AWS_ENDPOINT_URL", names
        yield control
    finally:
        server.shutdown()
        thread.join()
