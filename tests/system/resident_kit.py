"""What the tests of `railfab-control --lab` share: a running controller, and waiting for it."""
import json
import socket
import subprocess
import time

import kit

CONTROL = kit.BIN / "railfab-control"
WAIT_S = 60


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def request(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"


class Case(kit.Case):
    """The scratch folder is the lab's."""

    def launch(self, *command, **how):
        log = self.fresh("log")
        with open(log, "wb") as out:
            process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL,
                                       stdout=out, stderr=out, **how)
        process.log = log
        self.addCleanup(self.finish, process)
        return process

    def finish(self, process):
        """What still runs must stop cleanly, which under a sanitizer means with no leak."""
        if process.poll() is None:
            process.terminate()
            try:
                self.assertEqual(process.wait(WAIT_S), 0, process.log.read_text())
            finally:
                process.kill()

    def kill(self, process):
        process.kill()
        process.wait()

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(WAIT_S)
        try:
            client.connect(str(self.scratch / "control.sock"))
        except OSError:
            client.close()
            raise
        return client

    def rpc(self, method, /, **params):
        with self.connect() as client, client.makefile("rb") as lines:
            client.sendall(request(method, params))
            answer = json.loads(lines.readline())
        if "error" in answer:
            raise Refusal(**answer["error"])
        return answer["result"]

    def refused(self, method, /, **params):
        with self.assertRaises(Refusal) as caught:
            self.rpc(method, **params)
        return caught.exception

    def wait_until(self, condition):
        deadline = time.monotonic() + WAIT_S
        while True:
            try:
                if found := condition():
                    return found
            except (ConnectionRefusedError, FileNotFoundError):
                pass
            self.assertLess(time.monotonic(), deadline, "it never came to that")
            time.sleep(0.01)

    def wait_for_states(self, *states):
        self.wait_until(lambda: tuple(p["state"] for p in self.rpc("status.get")["processes"]) == states)

    def wait_until_settled(self):
        self.wait_until(lambda: self.rpc("status.get")["settled"])

    def links(self, state):
        return {tuple(link["ends"]) for link in self.rpc("status.get")["links"] if link["state"] == state}
