"""Flow and workload files that read two ways, leave things unsaid, or hold more than is read."""
from collections import Counter

from kit import NO_CC, Case, clos, main, outcome, wire_us

HEADER = "src,dst,bytes,start_ns"
AICB = "comm_type,comm_group,comm_group_size,msg_size,stage,additional,_elapsed_time\n"
FAT_TREE = ("Nodes 16\nTiers 3\nPodsize 4\n" + "".join(
    f"Tier {tier}\nDownlink_speed_Gbps 100\nDownlink_Latency_ns 1000\n{radixes}\n"
    for tier, radixes in enumerate(["Radix_Down 2\nRadix_Up 2"] * 2 + ["Radix_Down 4"])))


def pairs(run):
    """The bytes that each host sent to each other."""
    sent = Counter()
    for message in run.table("messages"):
        sent[int(message["src"][4:]), int(message["dst"][4:])] += int(message["bytes"])
    return dict(sent)


class Files(Case):
    def scenario_of(self, text, hosts=4, fabric=None, **keys):
        entry = {"kind": "file", "path": str(self.write("file.txt", text)), **keys}
        return self.scenario(fabric or clos(1, hosts, 0), entry, nic={**NO_CC, "mtu": 4096})

    def play(self, text, **keys):
        return self.one("run", self.scenario_of(text, **keys))

    def refused(self, text, **keys):
        return self.refusal("run", self.scenario_of(text, **keys))

    def flows(self, text, **keys):
        """Each flow's bytes and start in microseconds."""
        rows = self.play(text, **keys).table("messages")
        return sorted((int(row["bytes"]), float(row["start_us"])) for row in rows)

    def time_us(self, text, **keys):
        return self.play(text, **keys)["workloads"][0]["time_us"]


class TwoReadings(Files):
    def test_a_point_between_semicolons_needs_a_clue_or_the_key(self):
        for text in ("src;dst;bytes;start_us\n0;1;5;0\n0;1;9;1.500\n",
                     "2\n0;1;3;5;0\n0;1;3;9;1.500us\n",
                     "0->1;start;0;size;5\n0->1;start;1.500us;size;9\n"):
            self.assertRegex(self.refused(text), r':\d: .*"1.500.*decimal_mark')
            self.assertEqual(self.flows(text, decimal_mark="point"), [(5, 0), (9, 1.5)])
            self.assertEqual(self.flows(text, decimal_mark="comma"), [(5, 0), (9, 1500)])
        for clue, start_us in ("0.5", 1.5), ("0,5", 1500):
            text = f"src;dst;bytes;start_us\n0;1;5;{clue}\n0;1;9;1.500\n"
            self.assertIn((9, start_us), self.flows(text))

    def test_every_format_refuses_such_a_point(self):
        for text in ("size_kb;cdf\n0;0\n1.500;1\n",
                     "DATA\n1\na;-1;1.500;NONE;0;1;NONE;0;1;ALLREDUCE;800;1\n",
                     AICB.replace(",", ";") + "computation;None;None;0;step;;1.500\n",
                     "src;dst;bytes;start_us\n0;1;5;1,500\n"):
            self.assertIn("decimal_mark", self.refused(text))
        path = self.write("topology", "3;1;2\n2\n0;2;1Gbps;1.500us;0\n")
        fabric = {"topology": "file", "path": str(path)}
        self.assertIn('"1.500us" may mark', self.refusal("validate", self.scenario(fabric)))

    def test_a_number_that_a_separator_may_have_cut_is_refused(self):
        for rows in ("0,1,4,512,0\n", "0,1,4,512,0,\n", "0,1,4096,1,500\n", "0,1,4096,1,500.5\n",
                     "0,1,9000,0\n0,1,4,512,0\n", "0,1,9000,0,\n0,1,4,512,0,\n",
                     "0,1,9000,0,first\n0,1,4,512,0\n", "0,1,9000,0,\n0,1,4,512,7\n"):
            self.assertIn("may be one number", self.refused(f"{HEADER},note\n{rows}"), rows)
        self.assertIn("has 6 fields", self.refused(f"{HEADER},note\n0,1,9,0,\n0,1,4096,1,5,\n"))
        self.assertIn("4 512 may be", self.refused("src dst bytes start_ns note\n0 1 4 512 0\n"))
        for row in "0 1 3 4 512 2", "0,1,3,4,512,2", "0 1 3 4\u00a0512 2":
            self.assertIn("4 and 512 may be one size", self.refused(f"1\n{row}\n"))
        self.assertIn("1 and 500 may be one time",
                      self.refused("DATA\n1\na -1 1 500 NONE 0 1 NONE 0 1 ALLREDUCE 800 1\n"))

    def test_two_numbers_that_cannot_be_one_are_read(self):
        for text in (f"{HEADER}\n0,1,4,512\n", f"{HEADER},note\n0,1,4,512,small\n",
                     f"{HEADER},note\n0,1,4B,512,7\n", f"{HEADER},note\n0,1,4,512,\n",
                     f"{HEADER},note\n0,1,9000,0,7\n0,1,4,512,7\n"):
            self.assertIn((4, 0.512), self.flows(text), text)
        for text in "1\n0 1 3 100 512 2\n", "2\n0 1 3 4 512 2\n0 1 3 5 9000 2\n":
            self.assertIn((512, 0), self.flows(text))

    def test_sizes_in_packets_need_packet_bytes(self):
        for times in "2.0 9.5", "2 10":
            text = f"2\n1 0 3 50 {times}\n2 0 3 7 {times}\n"
            self.assertIn("packet_bytes", self.refused(text))
            self.assertEqual(self.flows(text, packet_bytes=1000), [(7000, 0), (50000, 0)])
        self.assertIn("stop times are not used", self.play(text, packet_bytes=1).stderr)
        self.assertEqual(self.flows("1\n0 1 3 50 2\n", packet_bytes=1000), [(50000, 0)])
        self.assertEqual(self.flows("2\n0 1 3 100 1 2\n0 1 3 100 9000 2\n"), [(1, 0), (9000, 0)])

    def test_htsim_starts_below_a_million_need_start_unit(self):
        def matrix(start):
            return f"0->1 start 0 size 5\n2->3 start {start} size 9\n"
        for start in 0.5, 16, 999999:
            self.assertIn("start_unit", self.refused(matrix(start)))
        for start, keys, start_us in ((16, {"start_unit": "us"}, 16), ("16us", {}, 16),
                                      (1000000, {}, 1), (16000, {"start_unit": "ps"}, 0.016)):
            self.assertEqual(self.flows(matrix(start), **keys), [(5, 0), (9, start_us)])

    def test_a_saved_scenario_keeps_the_keys(self):
        first = self.play("0->1 start 16 size 5\n", start_unit="us")
        self.assertEqual(outcome(self.one("run", first.out / "scenario.yaml")), outcome(first))

    def test_a_key_of_another_format_is_refused(self):
        for key, value in ("start_unit", "us"), ("packet_bytes", 1000), ("ep", 2), ("tp", 2):
            self.assertRegex(self.refused(f"{HEADER}\n0,1,5,0\n", **{key: value}),
                             f"`{key}'.* is not one")


class LeftOut(Files):
    def test_unread_columns_are_named(self):
        self.assertIn('"traffic_class" is not read',
                      self.play(f"{HEADER},traffic_class\n0,1,5,0,5\n").stderr)
        self.assertNotIn("not read", self.play(f"{HEADER},via,\n0,1,5,0,,\n").stderr)
        run = self.play("comm_type,comm_group,msg_size,busbw,stream,count\n"
                        "all_reduce,all,800,1,7,2\n")
        self.assertIn('"stream" is not read', run.stderr)
        self.assertIn("each row runs once", run.stderr)
        self.assertNotIn("busbw\" is", run.stderr)

    def test_a_table_that_lacks_a_column_is_no_distribution(self):
        self.assertIn("no column is named start_ns", self.refused("src,dst,bytes\n0,1,100\n"))

    def test_only_a_whole_alltoall_may_have_the_wrong_count(self):
        flows = [f"{a}->{(a + 1) % 3} start 0 size 5 send_done_trigger {a + 1}\n"
                 f"{a}->{(a + 2) % 3} trigger {a + 1} size 5\n" for a in range(3)]
        run = self.play("Nodes 3\nConnections 12\n" + "".join(flows))
        self.assertEqual(pairs(run), {(a, b): 5 for a in range(3) for b in range(3) if a != b})
        self.assertIn("a whole all-to-all", run.stderr)
        self.assertIn("but has 4", self.refused("Nodes 3\nConnections 12\n" + "".join(flows[:2])))


class HtsimFailures(Files):
    def fabric(self):
        return {"topology": "file", "path": str(self.write("tree.topo", FAT_TREE))}

    @staticmethod
    def matrix(*failures):
        return (f"Nodes 16\nFailures {len(failures)}\n" +
                "".join(f"{host}->{15 - host} start 0 size 100000\n" for host in range(4)) +
                "".join(f"failure switch_type AGG switch_id {switch} link_id {link}\n"
                        for switch, link in failures))

    def test_failed_links_are_absent_from_the_start(self):
        for fabric in self.fabric(), clos(2, 2, 2, "100Gbps", pods=4, cores=4):
            run = self.play(self.matrix((0, 0), (0, 1), (1, 0)), fabric=fabric)
            uplinks = [size for (a, b), size in run.link_bytes().items()
                       if a in ("spine0", "spine1") and b.startswith("core")]
            self.assertEqual(len(uplinks), 1)
            self.assertEqual(run["packets"]["dropped"], 0)
            self.assertBetween(run["completion_us"] - 4 * wire_us(100000, gbps=100), 6, 16)

    def test_a_core_may_lose_all_its_links(self):
        run = self.play(self.matrix((0, 0), (2, 0), (4, 0), (6, 0)), fabric=self.fabric())
        self.assertEqual(len({a for a, _ in run.link_bytes() if a.startswith("core")}), 3)
        self.assertEqual(run["messages"]["bytes"], 400000)

    def test_what_cannot_fail_is_refused(self):
        for text, cause in ((self.matrix((8, 0)), ":7: switch_id"),
                            (self.matrix((0, 2)), ":7: link_id"),
                            (self.matrix((0, 0), (0, 1), (1, 0), (1, 1)), "lists as failed"),
                            (self.matrix((0, 0)).replace("AGG", "TOR"), "uplinks of an AGG"),
                            (self.matrix((0, 0)).replace("link_id 0", ""), "a failure is"),
                            (self.matrix((0, 0)).replace("Failures 1", "Failures 2"), "but has 1")):
            self.assertIn(cause, self.refused(text, fabric=self.fabric()))
        self.assertIn("three tiers", self.refused(self.matrix((0, 0)), fabric=clos(4, 4, 2)))


class Distributions(Files):
    def test_homas_and_ns2s_files_draw_what_the_plain_one_does(self):
        plain = self.flows("1000 0\n9000 0.5\n91000 1\n", duration="50us")
        for text, keys in (("27500.0\n1000 0\n9000 0.5\n91000 1\n", {}),
                           ("27.5\n1 0\n9 0.5\n91 1\n", {"packet_bytes": 1000}),
                           ("packets cdf\n1 0\n9 0.5\n91 1\n", {"packet_bytes": 1000}),
                           ("1 1 0\n9 1 0.5\n91 1 1\n", {"packet_bytes": 1000})):
            self.assertEqual(self.flows(text, duration="50us", **keys), plain)
            self.assertNotIn("not the mean", self.play(text, duration="50us", **keys).stderr)
        self.assertIn("packet_bytes", self.refused("1 1 0\n9 1 0.5\n91 1 1\n"))
        self.assertIn("not the mean", self.play("500\n9000 0.5\n91000 1\n", duration="50us").stderr)


def layers(header, *rows):
    return "\n".join([header, str(len(rows)), *(f"layer -1 {row} 0" for row in rows)]) + "\n"


class AstraTypes(Files):
    """An all-to-all of 8 bytes takes a few microseconds, so computing decides these times."""

    def test_data_parallel_sends_a_weight_gradient_before_it_computes_the_input_gradient(self):
        first = "100000 NONE 0 900000 NONE 0 0 NONE 0"
        last = "0 NONE 0 200000 NONE 0 50000 ALLTOALL 8"
        run = self.play(layers("DATA", first, last))
        self.assertEqual(run["workloads"][0]["time_us"], 100 + 50 + 200)
        self.assertEqual(len(pairs(run)), 12)

    def test_model_parallel_waits_for_an_input_gradient_after_the_weight_gradient(self):
        def text(weights_ns):
            return layers("MODEL", "0 NONE 0 100000 ALLTOALL 8 0 NONE 0",
                          f"0 NONE 0 0 ALLTOALL 4000000 {weights_ns} NONE 0")
        self.assertEqual(self.time_us(text(500000)), 500 + 100)
        self.assertBetween(self.time_us(text(0)) - 100 - 3 * wire_us(1000000), 2, 8)
        self.assertEqual(set(pairs(self.play(text(0))).values()), {1000000})

    def test_inference_has_only_a_forward_pass(self):
        text = layers("DISTRIBUTED_INFERENCE", "100000 ALLTOALL 8 900000 ALLTOALL 800 0 NONE 0")
        self.assertBetween(self.time_us(text), 102, 110)

    def test_the_hybrids_take_tp_and_differ_in_which_ranks_are_neighbours(self):
        row = "0 ALLTOALL 20 0 NONE 0 0 ALLTOALL 200"
        for kind, model, data in ("HYBRID_DATA_MODEL", 1, 2), ("HYBRID_MODEL_DATA", 2, 1):
            self.assertIn("set `tp'", self.refused(layers(kind, row)))
            self.assertEqual(pairs(self.play(layers(kind, row), tp=2)),
                             {(host, host ^ bits): size for host in range(4)
                              for bits, size in ((model, 10), (data, 100))})

    def test_dlrm_hides_its_embeddings_behind_the_bottom_layers(self):
        def text(bottom_ns):
            return layers("HYBRID_DLRM 1", "0 ALLTOALL 4000000 0 ALLTOALL 4000000 0 NONE 0",
                          f"{bottom_ns} NONE 0 {bottom_ns} NONE 0 0 NONE 0",
                          "100000 NONE 0 0 NONE 0 0 NONE 0")
        self.assertEqual(self.time_us(text(200000)), 200 + 100 + 200)
        self.assertBetween(self.time_us(text(0)) - 100 - 6 * wire_us(1000000), 4, 16)


class Aicb(Files):
    def test_ep_gives_the_size_that_the_file_leaves_out(self):
        text = AICB + "all_gather,tp_group,2,0,,,\nall_to_all,ep_group,None,800,,,\n"
        self.assertIn("set `ep'", self.refused(text, hosts=8))
        self.assertEqual(pairs(self.play(text, hosts=8, ep=2)),
                         {(host, host ^ 2): 400 for host in range(8)})
        self.assertIn("the entry's `ep' is 2",
                      self.refused(text.replace("None", "4"), hosts=8, ep=2))

    def test_the_first_stage_alone_gives_a_whole_1f1b_pipeline(self):
        forward, backward = (f"computation,None,None,0,{name}.layer,,{time_ns}\n"
                             for name, time_ns in (("forward", 1000000), ("backward", 2000000)))
        send = "isend,pp_group,1,700,forward_step,send_next,\n"
        receive = "irecv,pp_group,1,900,backward_step,recv_next,\n"
        step = "computation,None,None,0,step,,5000000\n"
        for stages, batches in (2, 4), (4, 6), (4, 2):
            warm_up = min(stages - 1, batches)
            rows = ((forward + send) * warm_up +
                    (forward + receive + send + backward) * (batches - warm_up) +
                    (receive + backward) * warm_up + step)
            run = self.play(f"{AICB}all_reduce,pp_group,{stages},0,init,,\n{rows * 2}",
                            hosts=stages)
            self.assertNear(run["workloads"][0]["time_us"],
                            2 * ((batches + stages - 1) * 3000 + 5000), 0.005)
            self.assertEqual(pairs(run), {pair: 2 * batches * size for i in range(stages - 1)
                                          for pair, size in (((i, i + 1), 700), ((i + 1, i), 900))})
            self.assertIn("only the first of", run.stderr)


if __name__ == "__main__":
    main()
