"""-o replaces only what railfab wrote and nobody changed, and keeps permissions."""
import errno
import json
import os
import shutil
import struct
import unittest

from kit import RAILFAB, ROOT, Case, clos, main, send
from resume_test import snapshot
from safe_writing_test import AS_ROOT, can_mount

OLD_RESULT = ROOT / "tests/fixtures/release-0.1.0/result"
FILES = ["manifest.json", "report.html", "result.json", "runs", "scenario.yaml"]
NOBODY = 65534
# As in linux/posix_acl_xattr.h: the owner has rwx, user 65534 and the mask r-x, and others nothing.
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in (
    (1, 7, -1), (2, 5, NOBODY), (4, 0, -1), (16, 5, -1), (32, 0, -1)))


def append(path, text):
    path.parent.mkdir(exist_ok=True)
    with open(path, "a", encoding="utf-8") as file:
        file.write(text)


class FolderCase(Case):
    def setUp(self):
        super().setUp()
        self.command = "run", self.scenario(clos(1, 2, 0), send(0, 1, "100KB"))

    def assertRefused(self, out, cause):
        before = snapshot(out.parent)
        self.assertIn(cause, self.refusal(*self.command, "-o", out))
        self.assertEqual(snapshot(out.parent), before)

    def assertReplaced(self, out, *others):
        self.call(*self.command, "--seed", 7, "-o", out)
        self.assertEqual(sorted(os.listdir(out)), sorted([*FILES, *others]))
        self.assertEqual(os.listdir(out / "runs"), ["1"])
        self.assertEqual(json.loads((out / "result.json").read_text())["runs"][0]["seed"], 7)


class Manifest(FolderCase):
    def test_a_file_that_was_added_or_edited_is_named_and_kept(self):
        for name in ("runs/1/filtered.pcap", "runs/2024/customer.pcap", "hosts.csv",
                     "scenario.yaml", "report.html", "runs/1/links.csv", "manifest.json"):
            out = self.one(*self.command).out
            append(out / name, "# mine\n")
            self.assertRefused(out, name)

    def test_an_edit_that_keeps_the_size_and_the_time_is_seen(self):
        path = self.one(*self.command).out / "scenario.yaml"
        status = path.stat()
        path.write_text(path.read_text().replace("hosts_per_leaf: 2", "hosts_per_leaf: 4"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.assertRefused(path.parent, "scenario.yaml has been changed")

    def test_a_link_in_place_of_a_file_or_folder_is_kept(self):
        for name in "result.json", "runs", "runs/1":
            out, elsewhere = self.one(*self.command).out, self.fresh("moved")
            (out / name).rename(elsewhere)
            (out / name).symlink_to(elsewhere)
            self.assertRefused(out, name)

    def test_a_replacement_that_was_killed_half_way_is_cleared_up(self):
        out = self.runs(*self.command, "--seeds", 3)[0].out
        manifest = json.loads((out / "manifest.json").read_text())
        manifest.update(state="partial", replaced=manifest["files"], files={})
        (out / "manifest.json").write_text(json.dumps(manifest))
        for path in out / "result.json", *out.glob("runs/3/*"):
            path.unlink()
        self.assertReplaced(out)

    def test_a_copy_is_replaced_and_the_notes_beside_it_stay(self):
        original = self.runs(*self.command, "--seeds", 3)[0].out
        out = shutil.copytree(original, self.fresh("copy"), copy_function=shutil.copy)
        append(out / "notes.txt", "mine")
        self.assertReplaced(out, "notes.txt")
        self.assertEqual((out / "notes.txt").read_text(), "mine")


class WithoutManifest(FolderCase):
    START = 1_700_000_000

    def old_result(self):
        """A result of 0.1.0, with its files' times in the order in which they were written."""
        out = shutil.copytree(OLD_RESULT, self.fresh("out"))
        for path in out.rglob("*"):
            self.touch(path, 5)
        for name, seconds in ("scenario.yaml", 0), ("result.json", 10), ("report.html", 10.1):
            self.touch(out / name, seconds)
        return out

    def touch(self, path, seconds):
        os.utime(path, (self.START + seconds,) * 2)

    def test_an_untouched_result_is_replaced(self):
        out = self.old_result()
        append(out / "runs/2/host1.pcap", "frames")
        self.touch(out / "runs/2/host1.pcap", 5)
        self.assertReplaced(out)

    def test_a_file_from_before_or_after_the_run_is_kept(self):
        for name in ("scenario.yaml", "result.json", "report.html", "runs/1/links.csv",
                     "runs/1/host1.pcap"):
            out = self.old_result()
            append(out / name, "\n")
            self.assertRefused(out, name)
        self.touch(out / "runs/1/host1.pcap", -60)
        self.assertRefused(out, "host1.pcap")

    def test_a_file_that_the_run_cannot_have_written_is_kept_whatever_its_time(self):
        for name in ("runs/1/filtered.pcap", "runs/2024/links.csv", "hosts.csv",
                     "runs/1/scenario.yaml"):
            out = self.old_result()
            append(out / name, "# mine\n")
            self.touch(out / name, 5)
            self.assertRefused(out, name)

    def test_a_scenario_that_was_moved_in_with_its_older_time_is_kept(self):
        out = self.old_result()
        self.touch(out / "scenario.yaml", -3600)
        self.assertRefused(out, "scenario.yaml")
        (out / "scenario.yaml").write_text("fabric:\n  topology: clos\n  leaves: 2\n")
        self.touch(out / "scenario.yaml", -1)
        self.assertRefused(out, "scenario.yaml")

    def test_a_copy_that_was_made_faster_than_the_run_has_lost_its_times(self):
        for wall_s, step_s in (3.0, 0), (0.002, 0.0001):
            out = self.old_result()
            result = json.loads((out / "result.json").read_text())
            result["runs"][0]["cost"]["wall_s"] = wall_s
            (out / "result.json").write_text(json.dumps(result))
            for path in out.rglob("*"):
                self.touch(path, {"result.json": 1, "report.html": 2}.get(path.name, 0) * step_s)
            self.assertRefused(out, "copied")


class Permissions(FolderCase):
    def test_folders_and_files_keep_their_mode_owner_and_group(self):
        out = self.one(*self.command).out
        modes = {".": 0o2750, "runs": 0o700, "runs/1/links.csv": 0o640, "result.json": 0o600,
                 "manifest.json": 0o600}
        owner = (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
        for name, mode in modes.items():
            os.chown(out / name, *owner)
            (out / name).chmod(mode)
        self.assertReplaced(out)
        for name, mode in modes.items():
            status = (out / name).stat()
            self.assertEqual((name, status.st_mode & 0o7777, status.st_uid, status.st_gid),
                             (name, mode, *owner))

    def test_acls_stay(self):
        out = self.one(*self.command).out
        for path in out, out / "result.json":
            try:
                os.setxattr(path, "system.posix_acl_access", ACL)
            except OSError as error:
                if error.errno != errno.ENOTSUP:
                    raise
                self.skipTest("this file system has no ACLs")
        self.assertReplaced(out)
        for path in out, out / "result.json":
            self.assertEqual(os.getxattr(path, "system.posix_acl_access"), ACL)

    def test_a_link_to_the_folder_and_the_working_folder_will_do(self):
        out, link = self.one(*self.command).out, self.fresh("link")
        link.symlink_to(out)
        self.assertReplaced(link)
        self.assertTrue(link.is_symlink())
        self.call(*self.command, "--seeds", 2, "-o", ".", cwd=out)
        self.assertEqual(sorted(os.listdir(out / "runs")), ["1", "2"])

    @unittest.skipUnless(can_mount(), "no file system can be mounted here")
    def test_a_mount_point_will_do_and_a_failed_gate_is_copied_out_of_it(self):
        disk = self.fresh("disk")
        disk.mkdir()
        script = ('mount -t tmpfs none "$0" && "$@" -o "$0" && '
                  '"$@" -o "$0" --baseline "$0" --set fabric.link.rate=1Gbps')
        self.call("--mount", *AS_ROOT, "sh", "-c", script, disk, RAILFAB, *self.command,
                  program="unshare", status=3)
        messages = disk.with_name("disk.failed") / "runs/1/messages.csv"
        self.assertIn("host0,host1,100000,", messages.read_text())


class Gate(FolderCase):
    def test_a_run_that_fails_goes_beside_its_baseline_however_that_is_spelled(self):
        out, link = self.one(*self.command).out, self.fresh("link")
        link.symlink_to(out)
        before = snapshot(out)
        for baseline, folder in ((out, out), (out / "result.json", f"{out}/"), (link, out),
                                 (out / "runs/..", link)):
            for setting, status in ("fabric.link.rate=100Gbps", 3), ("time_limit=1us", 1):
                self.call(*self.command, "--set", setting, "--baseline", baseline, "-o", folder,
                          status=status)
                self.assertEqual(snapshot(out), before)
        self.assertEqual(sorted(os.listdir(out.parent)), ["out", "out.failed"])

    def test_a_run_that_passes_becomes_the_baseline(self):
        out = self.one(*self.command).out
        result = self.ask(*self.command, "--set", "fabric.link.rate=800Gbps",
                          "--baseline", out, "-o", out)
        self.assertEqual(json.loads((out / "result.json").read_text()), result)
        self.call(*self.command, "--baseline", out, status=3)


if __name__ == "__main__":
    main()
