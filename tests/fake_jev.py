"""A loopback server that speaks Jev's API, and answers as the test says."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "ts-not-a-real-key-4711"


@dataclass(frozen=True)
class Call:
    body: dict
    key: str
    attempt: int
    """How many calls have had this state, counting this one."""

    @property
    def state(self):
        return self.body["state"]

    @property
    def question(self):
        (question,) = self.body["questions"].values()
        return question

    def response(self, answer, model=None):
        return Reply(
            body={
                "model": model or self.body["model"],
                "usage": {"input_tokens": 10, "output_tokens": 1},
                "answers": dict.fromkeys(self.body["questions"], answer),
            }
        )


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def choice_answer(options, choice, probability=0.9):
    count = len(options)
    rest = round((1 - probability) / (count - 1), 2)
    return {
        "type": "choice",
        "choice": choice,
        "confidence": round((probability - 1 / count) / (1 - 1 / count), 2),
        "probabilities": {each: probability if each == choice else rest for each in options},
    }


class FakeJev:
    """`answer` takes a Call, and returns Jev's answer or a whole Reply. It runs in a thread."""

    def __init__(self, answer):
        self.answer = answer
        self.calls = []
        self.closing = threading.Event()
        """For an answer that never comes to wait on."""
        self._attempts = {}
        self._mutex = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.jev = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.005,))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    @property
    def environment(self):
        return {
            "TYPESAFE_BASE_URL": f"http://127.0.0.1:{self._server.server_port}",
            "TYPESAFE_API_KEY": KEY,
            "no_proxy": "127.0.0.1",
        }

    def take_states(self):
        """The states asked about since the last time."""
        with self._mutex:
            calls, self.calls = self.calls, []
        return [call.state for call in calls]

    def reply(self, body, key):
        with self._mutex:
            state = json.dumps(body["state"])
            self._attempts[state] = self._attempts.get(state, 0) + 1
            call = Call(body, key, self._attempts[state])
            self.calls.append(call)
        answer = self.answer(call)
        return answer if isinstance(answer, Reply) else call.response(answer)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Clients time out and are killed.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionError
        key = self.headers["Authorization"].removeprefix("Bearer ")
        reply = self.server.jev.reply(json.loads(sent), key)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
