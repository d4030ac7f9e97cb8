"""A full disk, an unwritable folder, too little memory or an interrupt leaves nothing half written."""
import json
import os
import resource
import shutil
import signal
import subprocess
import unittest

from kit import PCAPS, RAILFAB, SANITIZED, Case, clos, main, rows_of, send
from lab_kit import LabCase, wait_for

SWEEP = "--sweep", "nic.mtu=1024,4096", "--seeds", 2, "--threads", 2
AS_ROOT = ["--map-root-user"] if os.geteuid() else []
# Root may write anywhere, so it gives that right up.
AS_A_USER = [] if os.geteuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
# 13 billion steps, which set-up takes minutes to walk through.
LONG_SET_UP = {"kind": "allreduce", "size": "1M", "channels": 64, "iterations": 900_000}

# In a mount namespace: a copy of the earlier result on a disk with so many bytes left, then a
# command, and then a copy of all that is on the disk.
ON_A_SMALL_DISK = """disk=$1 earlier=$2 free=$3 after=$4; shift 4
mount -t tmpfs -o size=4m none "$disk" && cp -a "$earlier" "$disk/out" || exit 99
head -c "$free" /dev/zero >"$disk/room"; cat /dev/zero >"$disk/filler" 2>/dev/null; rm "$disk/room"
"$@"; status=$?
rm "$disk/filler"; cp -a "$disk" "$after"; exit $status"""


def snapshot(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def files_up_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def can_mount():
    return subprocess.run(["unshare", "--mount", *AS_ROOT, "mount", "-t", "tmpfs", "none", "/tmp"],
                          capture_output=True, check=False).returncode == 0


class Results(Case):
    def setUp(self):
        super().setUp()
        self.path = self.scenario(clos(2, 4, 2), send(0, 4, "16KiB"))
        self.out = self.one("run", self.path).out
        self.before = snapshot(self.out.parent)
        self.commands = (("run", self.path, "--capture", "host4", *SWEEP),
                         ("replay", PCAPS / "edge/ecn-codepoints.pcap", "--capture", "hosts", "--seeds", 2, "--threads", 2))

    def assertWhole(self, out, count):
        runs = json.loads((out / "result.json").read_text())["runs"]
        self.assertEqual(sorted(os.listdir(out / "runs")), [str(number + 1) for number in range(count)])
        self.assertEqual(len(runs), count)
        self.assertTrue((out / "report.html").read_text().endswith("</script>\n"))
        for table in out.glob("runs/*/*.csv"):
            self.assertTrue(table.read_text().endswith("\n"))
            self.assertFalse([row for row in rows_of(table) if None in row.values()])
        return runs

    def fits(self, command, free):
        """What the disk holds after a command that had room; one that had none leaves only its finished runs."""
        disk, after = self.fresh("disk").parent, self.fresh("after")
        done = subprocess.run(list(map(str, (
            "unshare", "--mount", *AS_ROOT, "sh", "-c", ON_A_SMALL_DISK, "sh", disk, self.out, free, after,
            RAILFAB, *command, "-o", disk / "out"))), capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return after
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("No space left", done.stderr)
        if "--resume" in done.stderr:
            shutil.rmtree(after / "out/.railfab-unfinished")
        self.assertEqual(snapshot(after), self.before)
        return None

    @unittest.skipUnless(can_mount(), "no file system can be mounted here")
    def test_wherever_the_disk_fills_the_earlier_result_stays(self):
        for command in self.commands:
            self.assertIsNone(self.fits(command, 0))
            after = next(filter(None, (self.fits(command, free) for free in range(4096, 1 << 20, 3 * 4096))))
            self.assertWhole(after / "out", 4 if "--sweep" in command else 2)
            self.assertEqual(os.listdir(after), ["out"])

    @unittest.skipUnless(can_mount(), "no file system can be mounted here")
    def test_a_live_run_whose_capture_fills_the_disk_keeps_the_earlier_result(self):
        large = self.scenario(clos(2, 4, 2), send(0, 4, "1MiB"))
        self.assertIsNone(self.fits(("run", large, "--live", "--capture", "host4"), 1 << 19))

    def test_an_unwritable_folder_is_refused_before_any_run(self):
        for locked, out in (self.out, self.out), (self.out / "runs/1", self.out), (self.out.parent, self.out.with_name("new")):
            locked.chmod(0o555)
            self.addCleanup(locked.chmod, 0o755)
            for command in (*((*words, "-o", out) for words in self.commands), ("init", locked / "new.yaml")):
                program, *words = *AS_A_USER, RAILFAB, *command
                self.assertIn("Permission denied", self.refusal(*words, program=program))
                self.assertEqual(snapshot(self.out.parent), self.before)
            locked.chmod(0o755)

    @unittest.skipIf(SANITIZED, "sanitizers need terabytes of addresses")
    def test_too_little_memory_leaves_nothing_behind(self):
        large = self.scenario(clos(64, 64, 2), {"kind": "alltoall", "size": "1G"})
        done = self.call("run", large, "-o", self.out, "--threads", 1, status=1,
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (150 << 20,) * 2))
        self.assertIn("out of memory", done.stderr)
        self.assertEqual(snapshot(self.out.parent), self.before)

    def test_init_removes_a_file_that_it_could_not_finish(self):
        self.call("init", self.out.parent / "new.yaml", status=1, preexec_fn=files_up_to(100))
        self.assertEqual(snapshot(self.out.parent), self.before)

    def test_output_that_cannot_be_written_is_a_failure(self):
        for command in (("run", self.path, "--json"), ("validate", self.path), ("trace", self.path, 0, 4), ("schema",), ("init", "-"),
                        ("inspect", PCAPS / "edge/jumbo.pcap"), ("plan", "--gpus", 64, "--domain", 8, "--radix", 64, "--scenario", "rail")):
            with self.subTest(command[0]):
                done = self.call("-c", '"$@" >/dev/full', "sh", RAILFAB, *command, program="sh", status=1)
                self.assertIn("cannot write to standard output", done.stderr)

    def interrupt(self, when_begun, *arguments):
        command = [RAILFAB, "run", *map(str, arguments), "-o", self.out]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_for(lambda: list(self.out.glob(f".railfab-unfinished/*/{when_begun}")), "a run to begin")
                process.send_signal(signal.SIGINT)
                _, complaints = process.communicate(timeout=30)
            finally:
                process.kill()
        self.assertEqual(process.returncode, 130, complaints)
        self.assertNotIn("Sanitizer", complaints)

    def test_an_interrupt_ends_a_long_set_up(self):
        self.interrupt(2, self.scenario(clos(2, 4, 2), LONG_SET_UP), "--seeds", 3, "--threads", 2)
        self.assertEqual(snapshot(self.out.parent), self.before)

    def test_an_interrupted_sweep_on_two_threads_keeps_whole_runs_beside_the_earlier_result(self):
        self.interrupt("4/messages.csv", self.path, "--sweep", "workload.0.size=1B,500GB,2B,600GB,3B", "--seeds", 1, "--threads", 2)
        runs = self.assertWhole(self.out.with_name("out.partial"), 4)
        self.assertEqual([run["status"] for run in runs], ["completed", "interrupted"] * 2)
        shutil.rmtree(self.out.with_name("out.partial"))
        shutil.rmtree(self.out / ".railfab-unfinished")
        self.assertEqual(snapshot(self.out.parent), self.before)


class LabCapture(LabCase):
    def capture(self, lab, path, **how):
        capture = lab.spawn("capture", "leaf0", "host0", "-o", path, "--count", 40, **how)
        capture.stderr.readline()
        lab.ping("host0", "host1", "-s1000", count=20)
        return capture.wait(timeout=30)

    def test_an_earlier_file_is_replaced_only_by_a_whole_capture(self):
        lab, path = self.lab(), self.write("link.pcap", "earlier")
        self.assertEqual(self.capture(lab, path, preexec_fn=files_up_to(20_000)), 1)
        self.assertEqual(path.read_text(), "earlier")
        (partial,) = path.parent.glob("*.partial")
        self.call("-r", partial, program="tshark")
        self.assertEqual(self.capture(lab, path), 0)
        self.assertEqual(len(self.call("-r", path, program="tshark").stdout.splitlines()), 40)

    def test_a_replaced_file_keeps_its_owner_and_mode_and_so_does_its_draft(self):
        lab, path = self.lab(), self.write("link.pcap", "earlier")
        owner = (os.geteuid(), os.getegid()) if os.geteuid() else (65534, 65534)
        os.chown(path, *owner)
        for mode, umask in (0o600, 0), (0o664, 0o077):
            path.chmod(mode)
            capture = lab.spawn("capture", "leaf0", "host0", "-o", path, umask=umask)
            capture.stderr.readline()
            (draft,) = path.parent.glob("*.partial")
            self.assertEqual(draft.stat().st_mode & 0o777, mode)
            capture.terminate()
            self.assertEqual(capture.wait(), 0)
            status = path.stat()
            self.assertEqual((status.st_mode & 0o777, status.st_uid, status.st_gid), (mode, *owner))


if __name__ == "__main__":
    main()
