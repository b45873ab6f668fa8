"""Enough of S3 for Arrow's client, in memory and on loopback, with faults on demand."""

import hashlib
import io
import re
import secrets
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape, unescape

KEY, SECRET, READER = "toy-key-id", "toy-secret-never-shown", "toy-reader-id"
PAGE = 7  # names in one answer to a listing


class ToyS3(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.buckets, self.uploads, self.requests = {}, {}, []
        self.fault = lambda method, key: None  # or "throttle", "deny", "drop" or "cut"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self):
        self.buckets[name := f"b{secrets.token_hex(4)}"] = {}
        return f"s3://{name}"

    def handle_error(self, request, address):
        """Clients hang up, and so does it."""


def _tags(name, **parts):
    return f"<{name}>{''.join(f'<{k}>{escape(str(v))}</{k}>' for k, v in parts.items())}</{name}>"


def _unchunked(read_line, read):
    body = b""
    while size := int(read_line().partition(b";")[0], 16):
        body += read(size)
        read_line()
    while read_line().strip():
        pass
    return body


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *words):
        pass

    def answer(self, status=200, body=b"", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if self.fault == "cut" else body)
        self.close_connection = self.fault == "cut"

    def refuse(self, status, code):
        self.answer(status, _tags("Error", Code=code, Message=code))

    def body(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = _unchunked(self.rfile.readline, self.rfile.read)
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "aws-chunked" in self.headers.get("Content-Encoding", ""):
            return _unchunked((inner := io.BytesIO(body)).readline, inner.read)
        return body

    def serve(self):
        url, method, body = urlsplit(self.path), self.command, self.body()
        bucket, _, key = unquote(url.path[1:]).partition("/")
        query, signed = dict(parse_qsl(url.query, True)), self.headers.get("Authorization", "")
        self.server.requests.append((method, key))
        self.fault = self.server.fault(method, key)
        if self.fault == "drop":
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        if self.fault == "throttle":
            return self.refuse(503, "SlowDown")
        known = f"={KEY}/" in signed or (f"={READER}/" in signed and method in ("GET", "HEAD"))
        if self.fault == "deny" or not known:
            return self.refuse(403, "AccessDenied")
        if (objects := self.server.buckets.get(bucket)) is None:
            return self.refuse(404, "NoSuchBucket")
        if method in ("GET", "HEAD"):
            return self.get(objects, key) if key else self.listing(objects, query)
        return self.change(objects, key, query, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve  # noqa: N815

    def get(self, objects, key):
        if not (found := objects.get(key)):
            return self.refuse(404, "NoSuchKey")
        content, changed = found[0], formatdate(found[1], usegmt=True)
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.answer(206, content[int(span[1]) : int(span[2]) + 1])
        return self.answer(200, content, Last_Modified=changed)

    def listing(self, objects, query):
        prefix, after, found = query.get("prefix", ""), query.get("continuation-token", ""), {}
        for key, (content, changed) in sorted(objects.copy().items()):
            if not key.startswith(prefix):
                continue
            if query.get("delimiter") and "/" in (rest := key[len(prefix) :]):
                folder = f"{prefix}{rest.partition('/')[0]}/"
                found[folder] = _tags("CommonPrefixes", Prefix=folder)
            else:
                at = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(changed))
                at += f".{int(changed % 1 * 1000):03d}Z"
                found[key] = _tags("Contents", Key=key, Size=len(content), LastModified=at)
        names = [name for name in found if name > after]
        page = names[: min(PAGE, int(query.get("max-keys", PAGE)))]
        more = f"<IsTruncated>{str(page != names).lower()}</IsTruncated>"
        if page != names:
            more += f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>"
        listed = f"<KeyCount>{len(page)}</KeyCount>{more}{''.join(map(found.get, page))}"
        self.answer(200, f"<ListBucketResult>{listed}</ListBucketResult>")

    def change(self, objects, key, query, body):
        uploads, tag = self.server.uploads, hashlib.md5(body).hexdigest()
        if self.command == "DELETE":
            uploads.pop(query["uploadId"], None) if "uploadId" in query else objects.pop(key, None)
            return self.answer(204)
        if "delete" in query:
            for name in re.findall("<Key>(.*?)</Key>", body.decode()):
                objects.pop(unescape(name), None)
            return self.answer(200, _tags("DeleteResult"))
        if "uploads" in query:
            uploads[number := secrets.token_hex(8)] = {}
            return self.answer(200, _tags("InitiateMultipartUploadResult", UploadId=number))
        if "partNumber" in query:
            uploads[query["uploadId"]][int(query["partNumber"])] = body
            return self.answer(ETag=tag)
        if "uploadId" in query:
            parts = uploads.pop(query["uploadId"])
            objects[key] = b"".join(map(parts.get, sorted(parts))), time.time()
            return self.answer(200, _tags("CompleteMultipartUploadResult", ETag=tag))
        if source := self.headers.get("x-amz-copy-source"):
            if not (found := objects.get(unquote(source).lstrip("/").partition("/")[2])):
                return self.refuse(404, "NoSuchKey")
            objects[key] = found[0], time.time()
            return self.answer(200, _tags("CopyObjectResult", ETag=tag))
        objects[key] = body, time.time()
        return self.answer(ETag=tag)
