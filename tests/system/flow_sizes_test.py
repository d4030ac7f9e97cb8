"""A distribution of flow sizes runs through `kind: file`."""
from kit import NO_CC, Case, clos, main


class FlowSizes(Case):
    def drawing(self, text="0 0\n10000 50\n90000 100\n", **keys):
        """Half are even up to 10,000 bytes and half up to 90,000, so the mean is 27,500."""
        entry = {"kind": "file", "path": str(self.write("sizes.txt", text)), **keys}
        return self.scenario(clos(1, 16, 0), entry, nic={**NO_CC, "mtu": 4096})

    def test_flows_fill_their_share_of_the_links_for_the_duration(self):
        for keys, load, duration_us in ({}, 0.3, 1000), ({"load": "10%", "duration": "2ms"}, 0.1, 2000):
            run = self.one("run", self.drawing(**keys))
            messages = run["messages"]
            self.assertEqual(messages["completed"], messages["count"])
            self.assertNear(messages["bytes"] / messages["count"], 27_500, 0.04)
            # 50,000 bytes a microsecond on each link, of which headers take about 2%.
            self.assertNear(messages["bytes"], 0.98 * load * 16 * 50_000 * duration_us, 0.05)
            self.assertNear(run["completion_us"], duration_us, 0.02)

    def test_keys_that_cannot_work_are_refused(self):
        self.assertIn("more than 0", self.refusal("run", self.drawing(load=0)))
        self.assertIn("the limit is", self.refusal("run", self.drawing(duration="100s")))
        self.assertIn("no flow starts", self.refusal("run", self.drawing(load=1e-6, duration="1ns")))
        flows = "src,dst,bytes,start_ns\n0,1,5,0\n"
        self.assertIn("is not one", self.refusal("run", self.drawing(flows, load=0.5)))


if __name__ == "__main__":
    main()
