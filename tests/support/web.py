"""A web server on loopback that serves ranges of a folder's files, and counts what it sends."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@dataclass
class Web:
    url: str = ""
    sent: list[int] = field(default_factory=list)
    """The size of each reply."""
    moved: dict[str, str] = field(default_factory=dict)
    serves_ranges: bool = True
    suffix_status: int = 206
    """What it answers to a range that counts from the end."""


def _answer(web: Web, root: Path, path: str, wanted: str) -> tuple[int, dict[str, str], bytes]:
    file = root / path.partition("?")[0].lstrip("/")
    if path in web.moved:
        return 302, {"Location": web.moved[path]}, b""
    if not file.is_file():
        return 404, {}, b""
    status = web.suffix_status if wanted.startswith("bytes=-") else 206
    if status == 200 or not web.serves_ranges:
        return 200, {}, file.read_bytes()
    if status != 206:
        return status, {}, b""
    size = file.stat().st_size
    first, last = wanted.removeprefix("bytes=").split("-")
    start, end = (int(first), int(last) + 1) if first else (max(size - int(last), 0), size)
    with file.open("rb") as opened:
        opened.seek(start)
        return 206, {"Content-Range": f"bytes {start}-{end - 1}/{size}"}, opened.read(end - start)


@contextmanager
def serving_files(root: Path) -> Iterator[Web]:
    web = Web()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, headers, body = _answer(web, root, self.path, self.headers["Range"])
            web.sent.append(len(body))
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        web.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield web
        finally:
            server.shutdown()
            thread.join()
