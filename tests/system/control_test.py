"""railfab-control, against a stand-in for the switch process."""
import json
import signal
import socket
import subprocess

import kit

CONTROL = kit.BIN / "railfab-control"
WAIT_S = 60


class Control(kit.Case):
    def setUp(self):
        super().setUp()
        self.path = self.scratch / "switch.sock"
        self.fabric = self.scenario(kit.clos(2, 2, 2))

    def start(self, *options):
        process = subprocess.Popen([CONTROL, self.fabric, "--socket", self.path, *options],
                                   stderr=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def accept(self):
        """Comes up as a switch process does, and returns the controller's connection."""
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(WAIT_S)
            listener.bind(str(self.path))
            listener.listen()
            with listener.accept()[0] as connection:
                connection.settimeout(WAIT_S)
                self.path.unlink()
                stream = connection.makefile("rwb", buffering=1 << 16)
        self.addCleanup(stream.close)
        return stream

    def take_programs(self, stream, refusal=None):
        request = json.loads(stream.readline())
        self.assertEqual(request["method"], "program.install")
        programs = request["params"]["programs"]
        answer = {"result": {"installed": len(programs)}}
        if refusal:
            answer = {"error": {"code": -32602, "message": refusal}}
        stream.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode() + b"\n")
        stream.flush()
        return programs

    def wait_for_line(self, process, words):
        self.assertTrue(any(words in line for line in process.stderr), f"never said {words}")

    def test_once_installs_every_switch_with_the_options_given(self):
        hosts = self.write("hosts.csv", "address,host\n192.0.2.7,host3\n")
        process = self.start("--once", "--seed", "9", "--hosts", hosts,
                             "--set", "routing.policy=flowlet")
        programs = self.take_programs(self.accept())
        self.assertEqual(process.wait(WAIT_S), 0)
        self.assertEqual([p["name"] for p in programs], ["leaf0", "leaf1", "spine0", "spine1"])
        self.assertEqual({(p["seed"], p["policy"]) for p in programs}, {(9, "flowlet")})
        self.assertEqual([r["prefix"] for r in programs[2]["routes"]], ["192.0.2.7/32"])

    def test_a_large_fabric_goes_in_several_calls(self):
        self.fabric = self.scenario(kit.clos(128, 64, 64))
        process, stream, batches = self.start("--once"), self.accept(), []
        while sum(batches) < 192:
            batches.append(len(self.take_programs(stream)))
        self.assertEqual((process.wait(WAIT_S), sum(batches)), (0, 192))
        self.assertGreater(len(batches), 1)

    def test_a_refusal_is_passed_on(self):
        process = self.start()
        self.take_programs(self.accept(), refusal="no such policy")
        self.assertEqual(process.wait(WAIT_S), 2)
        self.wait_for_line(process, "no such policy")

    def test_a_restarted_switch_process_is_programmed_again(self):
        process = self.start()
        self.wait_for_line(process, "waiting")
        with self.accept() as stream:
            before = self.take_programs(stream)
        self.assertEqual(self.take_programs(self.accept()), before)
        process.terminate()
        self.assertEqual(process.wait(WAIT_S), 0)

    def test_only_a_good_reload_changes_anything(self):
        def reload(**sections):
            self.scenario(kit.clos(2, 2, 2), **sections).replace(self.fabric)
            process.send_signal(signal.SIGHUP)

        process, stream = self.start(), self.accept()
        self.take_programs(stream)
        reload(routing={"flowlet_gap": "soon"})
        self.wait_for_line(process, "routing.flowlet_gap")
        reload(routing={"policy": "flowlet"})
        self.assertEqual(self.take_programs(stream)[0]["policy"], "flowlet")
        reload(routing={"policy": "nonsense"})
        self.take_programs(stream, refusal="no such policy")
        self.assertEqual(self.take_programs(stream)[0]["policy"], "flowlet")

    def test_a_signal_stops_it_while_the_switch_process_is_silent(self):
        process, stream = self.start(), self.accept()
        stream.readline()
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(20), 0)

    def test_bad_input_exits_2_and_names_its_cause(self):
        for options, cause in (((), "--socket"), (("--seed", "x"), "--seed"),
                               (("--set", "nic"), "KEY=VALUE"),
                               (("--socket", self.path, "--set", "nic.mut=4"), '"mtu"'),
                               (("--socket", self.path, "--hosts", "none.csv"), "none.csv"),
                               (("--socket", self.scratch / ("s" * 200)), "too long")):
            self.assertIn(cause, self.refusal(self.fabric, *options, program=CONTROL))


if __name__ == "__main__":
    kit.main()
