"""Starts the engines' processes so that none outlives the tests, and signs requests for Trino."""

import contextlib
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

# A short run is over before the optimizing compiler pays off.
JAVA_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:+DisableAttachMechanism", "-XX:-UsePerfData")


def start(cleanup, command, **options):
    """Starts a process group, which ends with `cleanup`, or with this process however that ends."""
    process = subprocess.Popen(command, process_group=0, **options)
    watchdog = subprocess.Popen(["sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=process.pid)
    cleanup.enter_context(process)
    cleanup.enter_context(watchdog)
    cleanup.callback(_kill, process.pid)
    return process


def _kill(group):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def signing_relay(cleanup, origin, service, region):
    """The address of a server that signs each request with the present AWS credentials, and passes it to the origin."""
    signer = SigV4Auth(boto3.Session().get_credentials(), service, region)

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = AWSRequest(self.command, origin + self.path, data=body)
            signer.add_auth(request)
            answer = requests.request(self.command, request.url, data=body, headers=dict(request.headers), timeout=60)
            self.send_response(answer.status_code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_HEAD = do_POST = do_DELETE = relay

    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Relay))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"
