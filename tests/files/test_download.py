"""Downloads, against a real HTTP server on loopback that misbehaves on request."""

import dataclasses
import hashlib
import ssl
import time

import pytest
import trustme
import writers as w
from helpers import Quiet, assert_rows, files_in, free_port, serving

import jaxdata
from jaxdata import Download, SplitSpec
from jaxdata._catalog import CATALOG
from jaxdata._files import download

ROWS = w.rows(100, (32, 32, 3), 100)
FILE = "cifar-100-python.tar.gz"


class Site:
    """Plays `script`, one behaviour for each request; the last one repeats."""

    def __init__(self, data):
        self.data, self.script, self.requests = data, ["ok"], []
        self.agents = set()

    def handler(self):
        site, data = self, self.data

        class Handler(Quiet):
            def do_GET(self):
                behaviour = site.script.pop(0) if site.script[1:] else site.script[0]
                start = int(self.headers.get("Range", "bytes=0-")[6:-1])
                site.requests.append((self.path, start))
                site.agents.add(self.headers["User-Agent"])
                if behaviour == "parts":
                    part = data[start : start + 4000]
                    span = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
                    return self.reply(206, part, Content_Range=span)
                if behaviour == "bad redirect":
                    return self.reply(302, Location="http://[127.0.0.1/")
                if isinstance(behaviour, tuple):
                    return self.reply(behaviour[0], Retry_After=behaviour[1])
                status, rest = 206 if start else 200, data[start:]
                if isinstance(behaviour, int):
                    return self.reply(behaviour, Location="/moved")
                if behaviour in ("cut", "stall"):
                    self.reply(status, rest[:100_000], Content_Length=len(rest))
                    return time.sleep(0.6 * (behaviour == "stall"))
                status, body = {
                    "ok": (status, rest),
                    "encoded": (status, rest),
                    "no range": (200, data),
                    "html": (200, b"\n<!DOCTYPE html><p>Sign in"),
                    "wrong": (200, data[::-1]),
                    "short": (200, data[:-1]),
                    "long": (200, data * 3),
                    "silent": (200, b""),
                }[behaviour]
                time.sleep(0.6 * (behaviour == "silent"))
                self.reply(
                    status, body, **({"Content_Encoding": "gzip"} if behaviour == "encoded" else {})
                )

        return Handler


@pytest.fixture
def site(src, monkeypatch):
    """Publishes a small CIFAR-100, in place of the catalog's, at two mirrors on loopback."""
    w.pickled(src / "train", *ROWS, key="fine_labels")
    site = Site(w.archive(src / FILE, w.take(src, "cifar-100-python/")).read_bytes())
    monkeypatch.delenv("JAXDATA_OFFLINE")
    monkeypatch.setattr(download, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.4)
    with serving(site.handler()) as site.url:
        remote = Download(
            FILE,
            len(site.data),
            hashlib.sha256(site.data).hexdigest(),
            (f"{site.url}/a/", f"{site.url}/b/"),
        )
        spec = dataclasses.replace(CATALOG["cifar100"], splits={"train": SplitSpec(100, (remote,))})
        monkeypatch.setitem(CATALOG, "cifar100", spec)
        yield site


@pytest.mark.parametrize(
    "script",
    [
        [],
        [403],
        [404],
        [503, 503],
        [302],
        ["html"],
        ["wrong"],
        ["short"],
        ["long"],
        ["silent"],
        ["cut", "no range"],
        ["cut", 416],
        ["encoded", "wrong"],
    ],
    ids=str,
)
def test_recovers(site, store, script):
    site.script = [*script, "ok"]
    assert_rows(jaxdata.dataset("cifar100"), *ROWS)
    assert files_in(store / "_downloads") == [f"cifar100/{FILE}"]
    assert (store / "_downloads/cifar100" / FILE).read_bytes() == site.data


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_resumes_where_it_stopped(site, fault):
    site.script = [fault, fault, "ok"]
    assert_rows(jaxdata.dataset("cifar100"), *ROWS)
    paths, starts = zip(*site.requests, strict=True)
    assert set(paths) == {f"/a/{FILE}"}
    assert starts[0] == 0 < starts[1] < starts[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (403, "403"),
        (404, "404"),
        (503, "503"),
        (302, "redirects"),
        ("bad redirect", "malformed"),
        ("html", "HTML page"),
        ("wrong", "checksum"),
        ("short", "checksum"),
        ("silent", "timed out"),
    ],
)
def test_one_message_lists_each_url_and_the_cache_is_not_poisoned(site, store, fault, cause):
    site.script = [fault]
    with pytest.raises(
        jaxdata.DataError, match=f"(?s)/a/{FILE}: [^\n]*{cause}.*/b/{FILE}: [^\n]*{cause}.*source="
    ):
        jaxdata.dataset("cifar100")
    assert files_in(store) == []
    assert len(site.requests) <= (62 if fault == 302 else 6)
    site.script = ["ok"]
    assert_rows(jaxdata.dataset("cifar100"), *ROWS)


@pytest.mark.parametrize("name", [FILE, f"{FILE}.part"])
@pytest.mark.parametrize("size", [1000, 10**6])
def test_corrupt_bytes_already_in_the_cache(site, store, monkeypatch, name, size):
    monkeypatch.setenv("JAXDATA_MIRROR", site.url)
    (store / "_downloads/cifar100").mkdir(parents=True)
    (store / "_downloads/cifar100" / name).write_bytes(bytes(size))
    assert_rows(jaxdata.dataset("cifar100"), *ROWS)
    assert {path for path, _ in site.requests} == {f"/{FILE}"}


def test_a_bad_certificate_is_never_ignored(site, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 10)
    with serving(site.handler(), tls) as url, authority.cert_pem.tempfile() as bundle:
        monkeypatch.setenv("JAXDATA_MIRROR", url)
        with pytest.raises(jaxdata.DataError, match="certificate"):
            jaxdata.dataset("cifar100")
        assert site.requests == []
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
        assert_rows(jaxdata.dataset("cifar100"), *ROWS)


def test_proxies_come_from_the_environment(site, monkeypatch):
    closed = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("JAXDATA_MIRROR", closed.replace("//", "//me:secret@"))
    with pytest.raises(jaxdata.DataError, match="connection failed") as raised:
        jaxdata.dataset("cifar100")
    assert "secret" not in str(raised.value)
    monkeypatch.setenv("http_proxy", site.url)
    assert_rows(jaxdata.dataset("cifar100"), *ROWS)
    assert site.requests == [(f"{closed}/{FILE}", 0)]


def test_no_connection_when_off_stored_or_only_asking(site, monkeypatch):
    assert jaxdata.info("cifar100").splits == {"train": 100}
    with pytest.raises(jaxdata.DataError, match="Downloading is off"):
        jaxdata.dataset("cifar100", download=False)
    with (
        monkeypatch.context() as patch,
        pytest.raises(jaxdata.DataError, match="Downloading is off"),
    ):
        patch.setenv("JAXDATA_OFFLINE", "1")
        jaxdata.dataset("cifar100")
    assert site.requests == []
    assert jaxdata.dataset("cifar100").fingerprint == jaxdata.dataset("cifar100").fingerprint
    assert len(site.requests) == 1


def test_a_download_is_preferred_to_an_unofficial_copy(site, tmp_path):
    jaxdata.dataset(
        "cifar100", source=w.cifar_binary(tmp_path / "train.bin", ROWS[0][:2], [0, 0], [0, 0])
    )
    with pytest.raises(jaxdata.DataError, match="is not that split, as"):
        jaxdata.dataset("cifar100", download=False)
    assert (
        len(jaxdata.dataset("cifar100")) == len(jaxdata.dataset("cifar100", download=False)) == 100
    )


def test_the_published_mnist_test_files_pass_the_catalogs_checksums(samples, monkeypatch):
    class Handler(Quiet):
        def do_GET(self):
            path = samples / self.path[1:]
            self.reply(*((200, path.read_bytes()) if path.exists() else (404,)))

    monkeypatch.delenv("JAXDATA_OFFLINE")
    with serving(Handler) as url:
        monkeypatch.setenv("JAXDATA_MIRROR", url)  # They are in its folder for the dataset.
        assert jaxdata.dataset("mnist", "test").official


def test_a_file_of_unknown_size_resumes_and_is_checked_by_its_md5(site, tmp_path):
    site.script = ["cut", "ok"]
    remote = Download(FILE, md5=hashlib.md5(site.data).hexdigest(), mirrors=site.url)
    assert download.fetch(remote, tmp_path / "new", "mine").read_bytes() == site.data
    assert [start > 0 for _, start in site.requests] == [False, True]


@pytest.mark.parametrize("is_size_known", [True, False])
def test_ranges_that_cover_only_a_part_are_followed_up(site, tmp_path, is_size_known):
    site.script = ["parts"]
    size = len(site.data) if is_size_known else None
    remote = Download(FILE, size, hashlib.sha256(site.data).hexdigest(), urls=f"{site.url}/get")
    assert download.fetch(remote, tmp_path / "new", "mine").read_bytes() == site.data
    assert site.requests == [("/get", start) for start in range(0, len(site.data), 4000)]
    assert site.agents == {f"jaxdata/{jaxdata.__version__}"}


@pytest.mark.parametrize(("status", "seconds", "mirror"), [(429, 1, "a"), (503, 86400, "b")])
def test_retry_after_is_obeyed_unless_it_is_very_long(site, status, seconds, mirror):
    site.script = [(status, seconds), "ok"]
    start = time.monotonic()
    assert_rows(jaxdata.dataset("cifar100"), *ROWS)
    assert [path for path, _ in site.requests] == [f"/a/{FILE}", f"/{mirror}/{FILE}"]
    assert time.monotonic() - start >= seconds or mirror == "b"
