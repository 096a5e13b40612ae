"""The HTTP protocol that the connector speaks: login, query and logout."""

import gzip
import json
import threading
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from depot_local.snowflake.errors import SqlError


class Unreachable(Exception):
    """The connection closes with no answer."""


class Server(ThreadingHTTPServer):
    """`backend` has `require_reachable()`, `log_in(request, role, warehouse)` and `run(session, text, limit)`."""

    request_queue_size = 128

    def __init__(self, backend):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.backend, self.sessions, self.answers, self.crashes = backend, {}, {}, []
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, query, token, body):
        self.backend.require_reachable()
        if path == "/session/v1/login-request":
            return self._log_in(query, body["data"])
        if path == "/telemetry/send":
            return {}
        if token not in self.sessions:
            raise SqlError(390104, "08003", "User must login again to access the service.")
        if path == "/queries/v1/query-request":
            # A request that is sent again does not run again.
            if query["requestId"] not in self.answers:
                limit = int((body.get("parameters") or {}).get("STATEMENT_TIMEOUT_IN_SECONDS", 0))
                self.answers[query["requestId"]] = _encode(
                    self.backend.run(self.sessions[token], body["sqlText"], limit)
                )
            return self.answers[query["requestId"]]
        if path == "/session" and query.get("delete") == "true":
            del self.sessions[token]
            return {}
        if path in ("/session/heartbeat", "/queries/v1/abort-request"):
            return {}
        raise NotImplementedError(path)

    def _log_in(self, query, request):
        session = self.backend.log_in(request, query.get("roleName"), query.get("warehouse"))
        token = uuid.uuid4()
        self.sessions[token.hex] = session
        return {
            "token": token.hex,
            "masterToken": token.hex,
            "validityInSeconds": 3600,
            "masterValidityInSeconds": 14400,
            "sessionId": token.time_low,
            "parameters": [
                {"name": "AUTOCOMMIT", "value": True},
                {"name": "CLIENT_TELEMETRY_ENABLED", "value": False},
                {"name": "TIMEZONE", "value": "UTC"},
            ],
            "sessionInfo": {"roleName": session.role, "warehouseName": session.warehouse},
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        url = urlsplit(self.path)
        token = self.headers.get("Authorization", "").partition("=")[2].strip('"')
        try:
            data = self.server.answer(url.path, dict(parse_qsl(url.query)), token, json.loads(body or "{}"))
            reply = {"success": True, "data": data}
        except Unreachable:
            return
        except SqlError as error:
            reply = _failure(error)
        except Exception as error:
            # The connector would send a dropped request again for ever, and hide the double's own fault.
            self.server.crashes.append(error)
            reply = _failure(SqlError(603, "XX000", f"The Snowflake double crashed: {error!r}"))
        payload = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


def _failure(error):
    data = {"sqlState": error.state, "queryId": str(uuid.uuid4())}
    return {"success": False, "code": f"{error.code:06}", "message": error.message, "data": data}


_TYPES = {bool: ("boolean", None, None), int: ("fixed", 38, 0), datetime: ("timestamp_ltz", 0, 3)}


def _encode(result):
    rowtype = []
    for index, name in enumerate(result.columns):
        sample = next((row[index] for row in result.rows if row[index] is not None), "")
        kind, precision, scale = _TYPES.get(type(sample), ("text", None, None))
        size = 16777216 if kind == "text" else None
        shape = {"precision": precision, "scale": scale, "length": size, "byteLength": size}
        rowtype.append({"name": name, "type": kind, "nullable": True, **shape})
    return {
        "queryId": str(uuid.uuid4()),
        "queryResultFormat": "json",
        "rowtype": rowtype,
        "rowset": [[_cell(value) for value in row] for row in result.rows],
        "total": len(result.rows),
        "returned": len(result.rows),
    }


def _cell(value):
    if isinstance(value, datetime):
        return f"{value.timestamp():.3f}"
    return None if value is None else str(int(value) if isinstance(value, bool) else value)
