"""A lab under traffic, with parts of it killed or unplugged."""
import re
import signal

from kit import main
from lab_kit import LabCase, answered, leaf_spine, wait_for


class Traffic:
    """A long ping, whose answers are read as they come."""

    def __init__(self, lab, source, target):
        self.ping = lab.spawn("exec", source, "--", "ping", "-n", "-i0.01", "-c12000", target)
        self.answers = set()
        while not self.answers:
            self.read()

    def read(self):
        line = self.ping.stdout.readline()
        assert line, "the answers stopped"
        self.answers |= answered(line)

    def go_on(self):
        """Waits for twenty answers to requests that were sent from now on."""
        self.ping.send_signal(signal.SIGQUIT)
        sent = int(next(found[1] for line in self.ping.stderr
                        if (found := re.search(r"/(\d+) packets", line))))
        while sum(number > sent for number in self.answers) < 20:
            self.read()

    def lost(self):
        return sorted(set(range(1, max(self.answers))) - self.answers)


class Faults(LabCase):
    def test_the_controller_dies_and_returns_and_no_packet_is_lost(self):
        lab = self.lab()
        lab.do("apply", self.scenario(leaf_spine("300Mbps")))
        lab.do("link", "leaf0", "spine1", "down")
        traffic = Traffic(lab, "host0", "host2")
        lab.kill("control")
        traffic.go_on()
        self.assertEqual(lab.state()["ended"], ["control"])
        self.assertIn("lab start", lab.do("link", "leaf0", "spine1", "up", status=1).stderr)
        self.assertTrue(lab.show("queues"))
        lab.do("start")
        traffic.go_on()
        self.assertEqual(traffic.lost(), [])
        (port,) = lab.show("interfaces", "leaf0", peer="spine1")
        self.assertEqual((port["state"], port["rate_bps"]), ("X", 300_000_000))

    def test_traffic_goes_round_a_killed_spine_and_uses_it_again(self):
        lab = self.lab(lab={"processes": "per-switch"})
        process = {switch["name"]: switch["process"] for switch in lab.state()["switches"]}
        traffic = Traffic(lab, "host0", "host2")
        for spine in "spine0", "spine1":
            lab.kill(process[spine])
            traffic.go_on()
            wait_for(lambda: lab.show("interfaces", "leaf0", peer=spine, state="D"), "the leaf")
            lab.do("start")
        self.assertEqual(lab.state()["ended"], [])

    def test_the_only_switch_process_is_programmed_again(self):
        lab = self.lab()
        traffic = Traffic(lab, "host0", "host2")
        lab.kill("switch0")
        self.assertIn("lab start", lab.do("show", "pfc", status=1).stderr)
        lab.do("start")
        traffic.go_on()

    def test_a_link_set_down_by_linux_is_noticed(self):
        lab = self.lab()
        traffic = Traffic(lab, "host0", "host2")
        for word, state in ("down", "D"), ("up", "U"):
            lab.run("host2", "ip", "link", "set", "eth0", word)
            wait_for(lambda: lab.show("interfaces", "leaf1", peer="host2", state=state), word)
        # Linux forgets an interface's routes when it goes down.
        gateway = lab.run("host3", "ip", "route", "show", "default").split()[2]
        lab.run("host2", "ip", "route", "add", "default", "via", gateway)
        traffic.go_on()
        self.assertTrue(traffic.lost())


if __name__ == "__main__":
    main()
