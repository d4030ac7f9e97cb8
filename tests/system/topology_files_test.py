"""Other tools' topology files: what runs, is left out or is refused; and links that lose frames."""
import json

from kit import NO_CC, Case, main, send, wire_us
from lab_kit import LabCase

TWO_LEAVES = ["0 4 100Gbps 1us 0", "1 4 100Gbps 1us 0", "2 5 100Gbps 1us 0", "3 5 100Gbps 1us 0"]
TRUNK = "4 5 100Gbps 1us 0"
MB = 10**6
SELECTIVE = {**NO_CC, "recovery": "selective"}


def rail_only(planes=1):
    """Two servers of two GPUs, and one switch for each rail in each plane."""
    links = [f"{gpu} {4 + gpu // 2} 2400Gbps 25ns 0" for gpu in range(4)]
    links += [f"{gpu} {6 + 2 * plane + gpu % 2} 400Gbps 1us 0"
              for plane in range(planes) for gpu in range(4)]
    nodes = 6 + 2 * planes
    switches = " ".join(map(str, range(4, nodes)))
    return [f"{nodes} 2 2 {2 * planes} {len(links)} H100", switches, *links]


class FileCase(Case):
    def with_file(self, lines, *workload, **sections):
        path = self.write("fabric.txt", "\n".join(lines) + "\n")
        fabric = {"topology": "file", "path": str(path)}
        return self.scenario(fabric, *workload, **{"nic": NO_CC, **sections})


class LeftOut(FileCase):
    def check(self, lines, warning, **figures):
        scenario = self.with_file(lines, send(0, 2, MB))
        done = self.call("validate", scenario, "--json")
        self.assertEqual({key: json.loads(done.stdout)[key] for key in figures}, figures)
        for stderr in done.stderr, self.call("run", scenario).stderr:
            self.assertIn(warning, stderr)

    def test_links_past_the_count_are_named(self):
        self.check(["6 2 5", "4 5", *TWO_LEAVES, TRUNK, "", TRUNK, TRUNK],
                   "fabric.txt:9: 2 links are left out", links=5)

    def test_commentary_is_no_link(self):
        lines = ["6 2 5", "4 5", *TWO_LEAVES, TRUNK,
                 "First line: total node #, switch node #, link #",
                 "src0 dst0 rate delay error_rate"]
        self.assertEqual(self.call("validate", self.with_file(lines)).stderr, "")

    def test_switches_that_no_host_reaches_are_named(self):
        self.check(["10 6 7", "4 5 6 7 8 9", *TWO_LEAVES, "4 9 100Gbps 1us 0",
                    "5 9 100Gbps 1us 0", "7 8 1Gbps 1us 0"],
                   "3 in all, of which the first is node 6", switches=3, links=6)

    def test_htsims_queue_sizes_are_named(self):
        tier = ["Downlink_speed_Gbps 100", "Downlink_Latency_ns 1000", "Radix_Down 2",
                "Queue_Down 150000"]
        self.check(["Nodes 4", "Tiers 2", "Podsize 4", "Tier 0", *tier, "Radix_Up 2",
                    "queue_up 150KB", "Tier 1", *tier],
                   "Queue_Down and Queue_Up are left out", switches=4, links=8)


class Servers(FileCase):
    def test_rails_that_no_cable_joins_are_relayed(self):
        for planes in 1, 2:
            run = self.one("run", self.with_file(rail_only(planes), send(0, 3, 10 * MB)))
            senders = {source for (source, _), count in run.link_bytes().items()
                       if count > MB and "host" in source}
            self.assertEqual(senders, {"host1"})
            self.assertNear(run["completion_us"], wire_us(10 * MB, gbps=400 * planes) + 4, 0.02)

    def test_one_server_needs_no_ethernet(self):
        lines = ["5 4 1 0 4 H20", "4", *(f"{gpu} 4 2400Gbps 25ns 0" for gpu in range(4))]
        run = self.one("run", self.with_file(lines, {"kind": "allreduce", "size": 100 * MB}))
        self.assertNear(run["completion_us"], 2 * 3 / 4 * 100 * MB * 8 / 2400e3, 0.01)
        self.assertEqual(set(run.link_bytes().values()), {0})
        self.assertIn("one server with no Ethernet", run.stderr)

    def test_servers_that_nothing_joins_are_refused(self):
        lines = ["6 2 2 0 4 H100", "4 5", *rail_only()[2:6]]
        self.assertIn("no Ethernet switch joins its 2 servers",
                      self.refusal("validate", self.with_file(lines)))

    def test_a_file_that_is_cut_short_is_refused(self):
        lines = rail_only()
        for kept in range(1, len(lines)):
            self.assertIn("cut short", self.refusal("validate", self.with_file(lines[:kept])))
        self.assertIn(":10: expected a link",
                      self.refusal("validate", self.with_file([*lines[:-1], "3 7 400G"])))


class Loss(FileCase):
    def share_lost(self, scenario):
        run = self.one("run", scenario)
        (row,) = [row for row in run.table("links")
                  if (row["from"], row["to"]) == ("leaf0", "leaf1")]
        self.assertGreater(int(row["packets"]), 9000)
        return int(row["dropped"]) / int(row["packets"]), run

    def graph(self, **sections):
        fabric = {"topology": "graph", "link": {"rate": "100Gbps"},
                  "nodes": {"hosts": 2, "switches": ["leaf0", "leaf1"]},
                  "links": [["host0", "leaf0"], ["host1", "leaf1"],
                            {"between": ["leaf0", "leaf1"], "loss": "5%"}]}
        return self.scenario(fabric, send(0, 1, 40 * MB), nic=SELECTIVE, **sections)

    # Of 10,000 packets, the share lost has a standard deviation of 0.002 at 5% and 0.003 at 10%.
    def test_an_error_rate_is_a_loss(self):
        lines = ["6 2 5", "4 5", *TWO_LEAVES, "4 5 100Gbps 1us 0.05"]
        share, _ = self.share_lost(self.with_file(lines, send(0, 2, 40 * MB), nic=SELECTIVE))
        self.assertBetween(share, 0.04, 0.06)

    def test_a_saved_scenario_keeps_its_loss(self):
        share, run = self.share_lost(self.graph())
        self.assertBetween(share, 0.04, 0.06)
        self.assertEqual(self.share_lost(run.out / "scenario.yaml")[0], share)

    def test_an_event_loses_its_share_of_what_is_left(self):
        event = {"at": 0, "link": ["leaf0", "leaf1"], "loss": "5%"}
        share, _ = self.share_lost(self.graph(events=[event]))
        self.assertBetween(share, 0.085, 0.11)

    def test_another_event_neither_ends_it_nor_is_blamed_for_it(self):
        event = {"at": "1us", "link": ["leaf0", "leaf1"], "rate": "50Gbps"}
        share, run = self.share_lost(self.graph(events=[event]))
        self.assertBetween(share, 0.04, 0.06)
        self.assertEqual(run["events"][0]["packets_lost"], 0)


class LossInALab(LabCase):
    def test_a_link_loses_frames_until_another_scenario_is_applied(self):
        def fabric(loss):
            return {"topology": "graph", "link": {"rate": "1Gbps"},
                    "nodes": {"hosts": 3, "switches": ["left", "right"]},
                    "links": [["host0-1", "left"], ["host2", "right"],
                              {"between": ["left", "right"], "loss": loss}]}
        lab = self.lab(fabric("100%"))
        lab.ping("host0", "host1")
        self.assertFalse(lab.reaches("host0", "host2"))
        lab.do("apply", self.scenario(fabric("0%")))
        lab.ping("host0", "host2")


if __name__ == "__main__":
    main()
