"""Timed failures, the controller's answer to them, the PFC watchdog, and trimming."""
import subprocess

from kit import NO_CC, PCAPS, ROOT, Case, clos, main, outcome, send, wire_us

PACKET_US = (4096 + 82) * 8 / 400e3
QUICK = {"detection": "10us", "controller_delay": "100us"}
NIC = {**NO_CC, "timeout": "300us"}


def link(near, far, at="100us", **what):
    return {"at": at, "link": [near, far], **(what or {"state": "down"})}


def carried(run, source, target):
    return [int(row["packets"]) for row in run.table("links")
            if (row["from"], row["to"]) == (source, target)]


class Links(Case):
    def one_flow(self, *events, spines=2, size="40MB", status=0, options=(), **sections):
        """host0 sends across the spines, and `SPINE` in an event is the one that it takes."""
        fabric = clos(2, 1, spines)
        self.spine = self.ask("trace", self.scenario(fabric), 0, 1)["flow"]["hops"][0]["to"]
        for event in events:
            if event.get("switch") == "SPINE":
                event["switch"] = self.spine
            if "link" in event:
                event["link"] = [self.spine if end == "SPINE" else end for end in event["link"]]
        scenario = self.scenario(fabric, send(0, 1, size), events=events,
                                 **{"routing": QUICK, "nic": NIC, **sections})
        return self.one("run", scenario, *options, status=status)

    def test_a_switch_leaves_its_own_dead_link_after_the_detection_time(self):
        (event,) = self.one_flow(link("leaf0", "SPINE"))["events"]
        # 10 us of sending into the void, and the 1 us that was on the cable.
        self.assertNear(event["packets_lost"], 11 / PACKET_US, 0.05)
        self.assertEqual(event["bandwidth_left"], 0.5)

    def test_a_far_failure_loses_packets_until_the_controller_has_acted(self):
        run = self.one_flow(link("leaf1", "SPINE"))
        (event,) = run["events"]
        self.assertEqual(event["converge_us"], 110)
        self.assertNear(event["packets_lost"], 113 / PACKET_US, 0.03)
        self.assertEqual(run["packets"]["dropped"], event["packets_lost"])
        # The first packet by the other spine draws a NAK, and a round trip later all is well.
        self.assertEqual(event["throughput"]["least_gbps"], 0)
        self.assertBetween(event["throughput"]["recovered_us"], 118, 145)

    def test_a_dead_switch_is_routed_round_by_its_neighbours(self):
        run = self.one_flow({"at": "100us", "switch": "SPINE", "state": "down"})
        self.assertBetween(run["completion_us"], wire_us(40e6) + 20, wire_us(40e6) + 40)

    def test_a_link_that_returns_carries_its_flow_again(self):
        run = self.one_flow(link("leaf0", "SPINE", state="down", **{"for": "200us"}))
        (other,) = {"spine0", "spine1"} - {self.spine}
        # From the detection at 110 us until the controller gives the weight back at 410.
        self.assertNear(carried(run, "leaf0", other)[0], 300 / PACKET_US, 0.01)

    def test_a_flap_shorter_than_the_detection_only_loses_frames(self):
        run = self.one_flow(link("leaf0", "SPINE", state="flap", period="10us", **{"for": "100us"}))
        (other,) = {"spine0", "spine1"} - {self.spine}
        (event,) = run["events"]
        self.assertEqual((carried(run, "leaf0", other), event["converge_us"]), ([0], None))
        self.assertBetween(event["packets_lost"], 50 / PACKET_US, 70 / PACKET_US)

    def test_a_dead_link_carries_nothing(self):
        """Each is cut 100 us into a flow, and its switches never notice."""
        for ends in ("host0", "leaf0"), ("leaf0", "spine0"), ("leaf1", "host1"):
            scenario = self.scenario(clos(2, 1, 1), send(0, 1, "64MB"), nic=NO_CC, routing={"detection": "1s"},
                                     events=[{"at": "100us", "link": ends, "state": "down"}], time_limit="1ms")
            run = self.one("run", scenario, status=1)
            self.assertBetween(run.link_bytes()[ends], 4.8e6, 5e6)

    def test_a_link_carries_what_arrives_after_it_is_back(self):
        outage = {"at": 0, "link": ["host0", "leaf0"], "state": "down", "for": "1us"}
        sound, cut = (self.one("run", self.scenario(clos(1, 2, 0), send(0, 1, "1MB"), events=events))
                      for events in ([], [outage]))
        self.assertEqual(cut.link_bytes(), sound.link_bytes())

    def test_each_outage_of_a_flap_is_routed_round(self):
        """leaf0 sprays half by spine0, but for the 100 us of each of five outages."""
        flap = {"at": "20us", "link": ["leaf1", "spine0"], "state": "flap", "period": "200us", "for": "1s"}
        scenario = self.scenario(clos(2, 1, 2), send(0, 1, "1GB"), events=[flap], time_limit="1015us",
                                 routing={"policy": "spray", "detection": "5us", "controller_delay": "10us"},
                                 nic={**NO_CC, "recovery": "selective", "window": "100MB"})
        carried = self.one("run", scenario, status=1).link_bytes()
        by_spine0 = carried["leaf0", "spine0"] / carried["host0", "leaf0"]
        self.assertNear(by_spine0, 0.5 * (1015 - 5 * 100) / 1015, 0.1)

    def test_a_slow_link_sets_the_pace(self):
        for ends in ("host0", "leaf0"), ("leaf0", "spine0"), ("host1", "leaf1"):
            run = self.one_flow(link(*ends, at="0us", rate="100Gbps"), spines=1, size="4MB")
            self.assertNear(run["completion_us"], wire_us(4e6, gbps=100) + 8.3, 0.002)
            self.assertEqual(run["events"][0]["bandwidth_left"], 0.25)

    def test_a_lossy_link_loses_its_share_each_way(self):
        for ends in ("host0", "leaf0"), ("leaf0", "spine0"), ("host1", "leaf1"):
            run = self.one_flow(link(*ends, at="0us", loss="1%"), spines=1)
            self.assertNear(run["drops"]["link_loss"], run["packets"]["sent"] / 100, 0.25)

    def test_a_run_waits_for_a_cut_link_that_will_return(self):
        run = self.one_flow(link("leaf0", "spine0", state="down", **{"for": "1ms"}), spines=1)
        self.assertEqual(run["status"], "completed")

    def test_an_event_after_the_end_did_not_happen(self):
        (event,) = self.one_flow(link("leaf0", "SPINE", at="1s"))["events"]
        self.assertEqual((event["happened"], "packets_lost" in event), (False, False))

    def test_an_event_that_changes_nothing_or_never_happens_does_not_converge(self):
        events = self.one_flow(link("leaf0", "SPINE", "50us", state="up"), link("leaf0", "SPINE"), link("leaf0", "SPINE", "300us"),
                               link("leaf0", "SPINE", "1s", state="up"))["events"]
        self.assertEqual([event["converge_us"] for event in events], [None, 110, None, None])

    def test_drops_stay_with_the_event_that_caused_them(self):
        run = self.one_flow(link("leaf1", "SPINE"), link("host1", "leaf1", rate="399Gbps"), link("host0", "leaf0", "110us", rate="399Gbps"))
        self.assertEqual([event["packets_lost"] for event in run["events"]], [run["packets"]["dropped"], 0, 0])
        self.assertNear(run["packets"]["dropped"], 113 / PACKET_US, 0.03)

    def test_pauses_stay_with_a_storm_that_outlasts_the_next_event(self):
        storm = {"at": "100us", "host": "host1", "state": "storm", "for": "5ms"}
        run = self.one_flow(storm, link("host0", "leaf0", "101us", rate="399Gbps"), size="200MB", nic={**NO_CC, "timeout": "50ms"})
        self.assertEqual([event["pause_spread"] for event in run["events"]],
                         [{"switches": 3, "hosts": 1, "hops": 4}, {"switches": 0, "hosts": 0, "hops": 0}])

    def test_throughput_that_stops_only_later_is_not_back(self):
        # Fifteen of sixteen flows go on at first, which is no dip. The second event comes too late to blame.
        flows = [send(host, host + 16, "20MB") for host in range(16)]
        events = [link("host16", "leaf0", "50us", state="down"), link("host0", "leaf0", "5ms", rate="100Gbps")]
        run = self.one("run", self.scenario(clos(1, 32, 0), *flows, events=events), status=1)
        self.assertEqual(run["status"], "stalled")
        self.assertEqual([(event["throughput"]["dipped"], event["throughput"]["least_gbps"],
                           event["throughput"]["recovered_us"]) for event in run["events"]],
                         [(True, 0, None), (False, 0, None)])

    def test_throughput_has_not_recovered_between_the_outages_of_a_flap(self):
        flap = link("leaf0", "SPINE", state="flap", period="200us", **{"for": "600us"})
        (event,) = self.one_flow(flap, spines=1, size="100MB", routing={"detection": "150us"})["events"]
        self.assertBetween(event["throughput"]["recovered_us"], 500, 650)  # the last outage ends after 500 us

    def test_a_hosts_link_is_used_as_soon_as_its_switch_sees_it_back(self):
        blip = link("host1", "leaf1", state="down", **{"for": "50us"})
        (event,) = self.one_flow(blip)["events"]
        self.assertNear(event["packets_lost"], 60 / PACKET_US, 0.05)  # the outage, and 10 us to detect its end
        self.assertEqual(event["converge_us"], 10)

    def test_the_end_of_one_event_leaves_another_in_force(self):
        slow = link("host0", "leaf0", "0", rate="100Gbps")
        slower = link("leaf0", "host0", "100us", rate="50Gbps", **{"for": "200us"})
        self.assertNear(self.one_flow(slow, slower)["completion_us"], 4 * 40e6 / 4096 * PACKET_US + 100, 0.01)
        for what in {"link": ["host0", "leaf0"], "state": "down"}, {"switch": "leaf1", "state": "down"}, {"host": "host1", "state": "storm"}:
            run = self.one_flow({**what, "at": "0", "for": "1ms"}, {**what, "at": "100us", "for": "100us"}, size="4KB")
            self.assertGreater(run["completion_us"], 1000, what)

    def test_new_weights_follow_the_capacity_that_remains(self):
        fabric = clos(2, 1, 2, uplink={"count": 2})
        scenario = self.scenario(fabric, events=[link("leaf1", "spine0", "0us", cable=0, state="down")],
                                 routing={"detection": "0us", "controller_delay": "0us"})
        run = self.one("replay", PCAPS / "edge/1024-flows.pcap", "--fabric", scenario, "--topspeed")
        self.assertEqual(run["packets"]["dropped"], 0)
        self.assertNear(sum(carried(run, "leaf0", "spine0")), 1024 / 3, 0.15)

    def test_both_clocks_agree(self):
        events = [link("leaf1", "spine0", "20us", state="flap", period="60us", **{"for": "150us"}),
                  link("host1", "leaf0", "30us", rate="100Gbps"), link("leaf0", "spine1", "40us", loss=0.01),
                  {"at": "50us", "host": 3, "state": "storm", "for": "150us"}]
        scenario = self.scenario(clos(2, 2, 2), {"kind": "alltoall", "size": "4MB"}, events=events,
                                 switch={"buffer": "1MB", "pfc": {"watchdog": "60us"}},
                                 routing=QUICK, nic={"timeout": "200us"})
        virtual, live = self.one("run", scenario), self.one("run", scenario, "--live", "--threads", 2)
        self.assertEqual({**outcome(live), "clock": "virtual"}, outcome(virtual))
        self.assertEqual(live.table("timeline"), virtual.table("timeline"))
        self.assertEqual(outcome(self.ask("run", scenario)["runs"][0]), outcome(virtual))

    def test_bad_events_name_their_place(self):
        for event, words in ((link("leaf0", "leaf1"), "no link joins"),
                             (link("leaf0", "spine9"), "spine9"),
                             (link("leaf0", "spine0", rate="800Gbps"), "faster"),
                             (link("leaf0", "spine0", cable=1, state="down"), "cables are 0 to 0"),
                             (link("leaf0", "spine0", state="flap"), "period"),
                             (link("leaf0", "spine0", state="flap", period="2ns", **{"for": "1s"}), "million"),
                             ({"at": "1us", "switch": "leaf0", "state": "storm"}, "only a host"),
                             ({"at": "1us", "switch": "host0", "state": "down"}, "no switch"),
                             ({"at": "1us", "state": "down"}, "one of link")):
            message = self.refusal("validate", self.scenario(clos(2, 1, 1), events=[event]))
            self.assertRegex(message, rf"scenario.yaml:\d+:\d+: events\[0\].*{words}")

    def test_saved_events_repeat_the_run(self):
        run = self.one_flow(link("leaf1", "SPINE"))
        self.assertEqual(outcome(self.one("run", run.out / "scenario.yaml")), outcome(run))


class Pauses(Case):
    def test_a_storm_stops_a_bystander_until_the_watchdog_acts(self):
        free, watched = self.runs("run", ROOT / "configs/pause-storm.yaml", "--set",
                                  "nic.congestion_control=none", "--sweep", "switch.pfc.watchdog=none,500us")
        alone_us = wire_us(64e6)
        self.assertNear(free["workloads"][1]["time_us"], alone_us + 5000, 0.01)
        self.assertEqual(free["packets"]["dropped"], 0)
        # host0, leaf0, spine0, leaf1, and the two senders.
        self.assertEqual(free["events"][0]["pause_spread"], {"switches": 3, "hosts": 2, "hops": 4})
        self.assertBetween(watched["workloads"][1]["time_us"], alone_us + 400, alone_us + 520)
        self.assertEqual(watched["events"][0]["watchdog"], {"storms": 1, "restored": 1})
        self.assertIn("watchdog", watched.stderr)

    def test_a_storm_without_end_is_a_stall(self):
        scenario = self.scenario(clos(1, 2, 0), send(0, 1, "100MB"), nic=NO_CC,
                                 events=[{"at": "10us", "host": "host1", "state": "storm"}])
        self.assertEqual(self.one("run", scenario, status=1)["status"], "stalled")

    def test_the_watchdog_breaks_a_deadlock(self):
        path = ROOT / "configs/deadlock.yaml"
        self.assertEqual(self.one("run", path, status=1)["status"], "deadlocked")
        run = self.one("run", path, "--set", "switch.pfc.watchdog=200us")
        self.assertEqual(list(run["drops"]), ["pause_storm"])


class Trimming(Case):
    def test_trimmed_frames_are_the_same_on_both_clocks(self):
        switch = {"buffer": "200KB", "pfc": {"enabled": False}, "trimming": True}
        scenario = self.scenario(clos(1, 3, 0), send("1-2", 0, "400KB"), switch=switch, nic=NIC)
        virtual, live = (self.one("run", scenario, "--capture", "host0", *clock)
                         for clock in ((), ("--live",)))
        capture = virtual.folder / "host0.pcap"
        self.assertEqual(capture.read_bytes(), (live.folder / "host0.pcap").read_bytes())
        fields = subprocess.run(
            ["tshark", "-r", capture, "-o", "ip.check_checksum:TRUE", "-Y", "ip.dsfield.dscp == 48",
             "-T", "fields", "-e", "frame.len", "-e", "ip.len", "-e", "ip.checksum.status"],
            capture_output=True, text=True, check=True).stdout.splitlines()
        self.assertGreater(virtual["packets"]["trimmed"], 0)
        self.assertEqual(fields, ["70\t56\t1"] * virtual["packets"]["trimmed"])


if __name__ == "__main__":
    main()
