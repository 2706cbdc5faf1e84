"""MinIO on the loopback address, and a proxy before it that counts, delays and breaks requests."""

import http.client
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
from botocore.config import Config

KEY, SECRET, REGION = "the-key-id", "the/secret+key", "eu-west-3"


class Minio:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start()

    def start(self):
        variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_REGION": REGION}
        variables |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(self.folder)}
        program = Path(sys.executable).with_name("minio")
        command = [
            program,
            "server",
            "--quiet",
            f"--address=127.0.0.1:{self.port}",
            self.folder / "store",
        ]
        self.process = subprocess.Popen(
            command, env=variables | {"CI": "1"}, stdout=subprocess.DEVNULL
        )
        for _ in range(600):
            try:
                self.client().list_buckets()
                return
            except Exception:  # It is not ready yet.
                time.sleep(0.1)
        raise TimeoutError("MinIO did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def client(self, url=None):
        return boto3.client(
            "s3",
            endpoint_url=url or f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name=REGION,
            config=Config(signature_version="s3v4", retries={"total_max_attempts": 1}, proxies={}),
        )

    def upload(self, folder, bucket, prefix):
        client = self.client()
        for file in folder.rglob("*"):
            if file.is_file():
                key = f"{prefix}/{file.relative_to(folder)}"
                client.put_object(Bucket=bucket, Key=key, Body=file.read_bytes())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream = None

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=(), sent=None):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:sent])
        self.close_connection = sent is not None

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def forward(self):
        """The status, the body and the headers."""
        self.upstream = self.upstream or http.client.HTTPConnection("127.0.0.1", self.server.target)
        self.upstream.request("GET", self.path, headers=dict(self.headers))
        response = self.upstream.getresponse()
        body = response.read()
        with self.server.lock:
            self.server.bytes += len(body)
        return response.status, body, response.getheaders()

    def do_GET(self):
        with self.server.lock:
            self.server.requests += 1
            self.number = self.server.requests
        time.sleep(self.server.delay)
        try:
            if not self.server.fault(self):
                self.answer(*self.forward())
        except (OSError, http.client.HTTPException):
            self.reset()

    def finish(self):
        if self.upstream:
            self.upstream.close()
        super().finish()


class Proxy(ThreadingHTTPServer):
    """`fault` is given each request's handler, and returns whether it has dealt with it."""

    request_queue_size = 256

    def __init__(self, target, context=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if context else ''}://127.0.0.1:{self.server_port}"
        self.target, self.lock = target, threading.Lock()
        self.requests = self.bytes = self.delay = 0
        self.fault = lambda _: False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        pass  # Killed clients reset their connections.

    def stop(self):
        self.shutdown()
        self.server_close()
