"""A mock of W&B's server on the loopback interface, for tests of the real client."""

import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockWandbServer(ThreadingHTTPServer):
    """Serves from a thread until `stop` is called.

    `requests` has the body of each POST request, and "HEAD" for each HEAD request. With `fails_after_run_start`, every
    POST request after the first run's creation gets status 503.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.has_started_run = False
        self.fails_after_run_start = False
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def stop(self):
        """Stop serving, and close the port."""
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append("HEAD")
        self._send_json({})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        self.server.requests.append(body)
        if self.server.fails_after_run_start and self.server.has_started_run:
            self._send_json({}, HTTPStatus.SERVICE_UNAVAILABLE)
            return
        if "upsertBucket" in body:  # The mutation that creates a run.
            self.server.has_started_run = True
        variables = json.loads(body).get("variables") if "graphql" in self.path else None
        self._send_json({"data": _create_graphql_data(variables or {})})

    def log_message(self, *_):
        pass

    def _send_json(self, content, status=HTTPStatus.OK):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


def _create_graphql_data(variables):
    """Return one response that has the fields of every query that the client needs."""
    project = {"name": variables.get("project"), "entity": {"name": "me"}}
    run = {"id": "1", "name": variables.get("name"), "displayName": "run", "project": project}
    return {
        "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
        "viewer": {"entity": "me"},
        "upsertBucket": {"bucket": run, "inserted": True},
        "upsertView": {"view": {"id": "1", "name": variables.get("name")}, "inserted": True},
    }
