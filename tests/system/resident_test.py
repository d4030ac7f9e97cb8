"""railfab-control --lab, against stand-ins for the switch processes."""
import contextlib
import json
import os
import signal
import socket
import stat
import threading

import kit
import resident_kit
from resident_kit import CONTROL, Refusal

BAD_INPUT, FAILED, NO_METHOD = -32602, -32000, -32601
SPINE0, SPINE1 = 2, 3  # a leaf's ports, after those of its two hosts


class StandIn:
    """Keeps the programs that it is given, and reports the ports in `down`."""

    def __init__(self, path):
        self.path, self.programs, self.installs, self.down = path, {}, [], set()
        self.refused_policy, self.can_check = None, True
        self.awake = threading.Event()
        self.awake.set()
        self.sockets = [socket.socket(socket.AF_UNIX)]
        self.sockets[0].bind(str(path))
        self.sockets[0].listen()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError, IndexError):
            while True:
                self.sockets.append(self.sockets[0].accept()[0])
                threading.Thread(target=self.serve, args=self.sockets[-1:], daemon=True).start()

    def serve(self, connection):
        with contextlib.suppress(OSError), connection.makefile("rb") as lines:
            for call in map(json.loads, lines):
                self.awake.wait()
                try:
                    answer = {"result": self.answer(call["method"], call.get("params"))}
                except Refusal as refusal:
                    answer = {"error": {"code": refusal.code, "message": str(refusal)}}
                connection.sendall(json.dumps({"id": call["id"], **answer}).encode() + b"\n")

    def answer(self, method, params):
        if method == "status.get":
            return {"switches": [
                {"node": program["node"],
                 "ports": [port.get("enabled", True) and (name, number) not in self.down
                           for number, port in enumerate(program["ports"])]}
                for name, program in self.programs.items()]}
        if method == "counters.get":
            return {"asked": params}
        if method != "program.install" and not self.can_check:
            raise Refusal(NO_METHOD, "unknown method")
        if any(program["policy"] == self.refused_policy for program in params["programs"]):
            raise Refusal(BAD_INPUT, "no such policy")
        if method == "program.install":
            self.installs.append({program["name"]: program for program in params["programs"]})
            self.programs = {**self.programs, **self.installs[-1]}
        return {"installed": len(params["programs"])}

    def close(self):
        self.path.unlink(missing_ok=True)
        self.awake.set()
        while self.sockets:
            with self.sockets.pop(0) as one, contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)


def ports_toward(program, prefix):
    (route,) = (route for route in program["routes"] if route["prefix"] == prefix)
    members = [m if isinstance(m, dict) else {"port": m} for m in program["groups"][route["group"]]]
    return [member["port"] for member in members if member.get("weight", 1)]


class Resident(resident_kit.Case):
    """switch0 has leaf0 and spine0, and switch1 has leaf1 and spine1."""

    def setUp(self):
        super().setUp()
        self.fabric = self.variant()
        self.first, self.second = self.stand_in(0), self.stand_in(1)

    def variant(self, fabric=kit.clos(2, 2, 2, "1Gbps"), **sections):
        return self.scenario(fabric, **{"lab": {"processes": 2}, **sections})

    def stand_in(self, number):
        made = StandIn(self.scratch / f"switch{number}.sock")
        self.addCleanup(made.close)
        return made

    def start(self, states=("ready", "ready")):
        self.controller = self.launch(CONTROL, self.fabric, "--lab", self.scratch)
        self.wait_for_states(*states)

    def restart(self):
        self.kill(self.controller)
        self.start()

    def way_from_leaf0(self):
        return ports_toward(self.first.programs["leaf0"], "10.0.1.0/24")

    def policies(self):
        return {p["policy"] for one in (self.first, self.second) for p in one.programs.values()}

    def apply(self, *settings):
        return self.rpc("scenario.apply", path=str(self.fabric), settings=settings)

    def test_each_process_gets_its_own_switches_once(self):
        self.start()
        self.assertEqual([list(i) for i in self.first.installs], [["leaf0", "spine0"]])
        self.assertEqual([list(i) for i in self.second.installs], [["leaf1", "spine1"]])
        self.assertEqual(len(self.links("up")), 8)
        for name in "control.sock", "control.json":
            self.assertEqual(stat.S_IMODE((self.scratch / name).stat().st_mode), 0o600)

    def test_a_far_link_is_routed_round_until_it_returns(self):
        self.start()
        self.second.down = {("leaf1", SPINE0)}
        self.wait_until(lambda: self.way_from_leaf0() == [SPINE1])
        self.assertEqual(self.links("down"), {("leaf1", "spine0")})
        self.second.down = set()
        self.wait_until(lambda: self.way_from_leaf0() == [SPINE0, SPINE1])

    def test_only_the_switches_that_change_are_programmed_again(self):
        self.start()
        self.assertEqual(self.apply("switch.overrides.spine1.buffer=1MB")["changed"], 1)
        self.assertEqual((len(self.first.installs), list(self.second.installs[-1])), (1, ["spine1"]))

    def test_a_process_that_returns_is_programmed_again(self):
        self.start()
        self.second.close()
        self.wait_for_states("ready", "waiting")
        self.assertIn(("host2", "leaf1"), self.links("unknown"))
        returned = self.stand_in(1)
        self.wait_for_states("ready", "ready")
        self.assertEqual(returned.programs, self.second.programs)

    def test_a_restart_installs_just_what_was_running(self):
        self.start()
        self.apply("routing.policy=flowlet")
        self.rpc("link.set", ends=["host1", "leaf0"], up=False)
        self.second.down = {("leaf1", SPINE0)}
        self.wait_until(lambda: self.way_from_leaf0() == [SPINE1])
        self.wait_for_states("ready", "ready")
        running, count = self.first.programs, len(self.first.installs)
        self.kill(self.controller)
        self.second.awake.clear()  # the process that knows of the failure is the slower one
        self.start(("programming", "waiting"))
        self.second.awake.set()
        self.wait_for_states("ready", "ready")
        self.assertEqual(self.first.installs[count:], [running])
        self.assertEqual((self.policies(), self.links("disabled")), ({"flowlet"}, {("host1", "leaf0")}))

    def test_an_edited_file_wins_over_what_was_applied(self):
        self.start()
        self.apply("routing.policy=flowlet")
        self.variant(routing={"policy": "spray"}).replace(self.fabric)
        self.restart()
        self.assertEqual(self.policies(), {"spray"})
        self.variant(routing={"policy": "ecmp"}).replace(self.fabric)
        self.controller.send_signal(signal.SIGHUP)
        self.wait_until(lambda: self.policies() == {"ecmp"})

    def test_link_set_answers_when_the_tables_are_in(self):
        self.start()
        self.assertEqual(self.rpc("link.set", ends=["spine0", "leaf1"], up=False), {"cables": 1})
        self.assertEqual(self.way_from_leaf0(), [SPINE1])
        self.assertIs(self.second.programs["leaf1"]["ports"][SPINE0]["enabled"], False)
        self.rpc("link.set", ends=["leaf1", "spine0"], up=True)
        self.assertEqual(self.way_from_leaf0(), [SPINE0, SPINE1])

    def test_what_one_process_refuses_reaches_no_other(self):
        self.start()
        self.second.refused_policy = "spray"
        refusal = self.refused("scenario.apply", path=str(self.variant(routing={"policy": "spray"})))
        self.assertEqual((refusal.code, str(refusal)), (BAD_INPUT, "switch1 refuses it: no such policy"))
        self.assertEqual(len(self.first.installs), 1)

    def test_a_late_refusal_is_undone_everywhere(self):
        self.start()
        self.second.refused_policy, self.second.can_check = "spray", False
        self.assertRaisesRegex(Refusal, "no such policy", self.apply, "routing.policy=spray")
        self.assertEqual((self.policies(), len(self.first.installs)), ({"ecmp"}, 3))
        self.wait_for_states("ready", "ready")
        self.restart()
        self.assertEqual(self.policies(), {"ecmp"})

    def test_a_change_that_cannot_be_saved_is_not_made(self):
        self.start()
        (self.scratch / "control.json.new").mkdir()
        self.assertRaisesRegex(Refusal, "cannot be written", self.apply, "routing.policy=spray")
        self.assertEqual(self.refused("link.set", ends=["leaf0", "spine0"], up=False).code, FAILED)
        self.assertEqual((self.policies(), self.links("disabled")), ({"ecmp"}, set()))

    def test_a_change_of_layout_is_refused(self):
        self.start()
        for setting, cause in (("fabric.spines=3", "shape"), ("lab.processes=1", "processes"),
                               ("lab.mtu=1500", "MTU"), ("fabric.link.rate=fast", "rate"),
                               ("events=[{at: 1s, switch: leaf0, state: down}]", "events"),
                               ("switch.vlan=7", "vlan"), ("nonsense", "setting")):
            self.assertRaisesRegex(Refusal, cause, self.apply, setting)
        self.assertEqual(len(self.first.installs), 1)

    def test_a_silent_process_holds_nothing_up_and_catches_up_later(self):
        self.second.awake.clear()
        self.start(("ready", "waiting"))
        self.second.awake.set()
        self.wait_for_states("ready", "ready")
        self.second.awake.clear()
        self.assertEqual(self.apply("routing.policy=spray")["absent"], ["switch1"])
        self.assertIn("not answering", str(self.refused("switch.call", switch="leaf1", method="counters.get")))
        self.second.awake.set()
        self.wait_until(lambda: self.policies() == {"spray"})

    def test_a_process_that_refuses_its_programs_is_tried_again(self):
        self.second.refused_policy = "ecmp"
        self.start(("ready", "refused"))
        self.assertEqual(self.rpc("status.get")["processes"][1]["error"], "no such policy")
        self.second.refused_policy = None
        self.wait_for_states("ready", "ready")

    def test_a_call_is_passed_to_the_process_of_its_switch(self):
        self.start()
        params = json.dumps({"switch": "spine1", "method": "counters.get"})
        done = self.call("--lab", self.scratch, "--call", "switch.call", "--params", params, program=CONTROL)
        self.assertEqual(json.loads(done.stdout), {"asked": {"node": 7}})

    def test_bad_requests_are_refused_and_others_are_served(self):
        self.start()
        os.mkfifo(self.scratch / "pipe")
        with self.connect() as silent, self.connect() as garbled, self.connect() as hasty:
            silent.sendall(b'{"method": ')
            garbled.sendall(bytes(range(256)) + b"\n")
            self.assertIn(b'"error"', garbled.recv(4096))
            hasty.sendall(resident_kit.request("link.set", {"ends": ["leaf0", "host0"], "up": True}))
            hasty.close()
            for method, params, cause in (
                    ("link.set", {"ends": ["leaf0", "leaf1"], "up": False}, "no link"),
                    ("link.set", {"ends": ["leaf0", "spin0"], "up": False}, "spine0"),
                    ("link.set", {"ends": ["leaf0", "spine0"], "up": False, "cable": 1}, "numbered"),
                    ("link.set", {"ends": ["leaf0", "spine0"], "up": "no"}, "true or false"),
                    ("scenario.apply", {"path": str(self.scratch / "none.yaml")}, "none.yaml"),
                    ("scenario.apply", {"path": str(self.scratch / "pipe")}, "regular file"),
                    ("switch.call", {"switch": "leaf0", "method": "program.install"}, "scenario.apply"),
                    ("switch.call", {"switch": "host0", "method": "counters.get"}, "unknown switch"),
                    ("switch.call", {"method": "counters.get"}, "a switch or a process")):
                refusal = self.refused(method, **params)
                self.assertEqual(refusal.code, BAD_INPUT)
                self.assertIn(cause, str(refusal))
        self.assertEqual(len(self.first.installs), 1)

    def test_a_second_controller_and_a_broken_state_are_refused(self):
        self.start()
        self.assertIn("in use", self.call(self.fabric, "--lab", self.scratch, status=1, program=CONTROL).stderr)
        self.kill(self.controller)
        (self.scratch / "control.json").write_text("{")
        self.assertIn("control.json", self.refusal(self.fabric, "--lab", self.scratch, program=CONTROL))


if __name__ == "__main__":
    kit.main()
