"""What `cmake --install` gives: programs that need no checkout, their help, and the plugin kit."""
import gzip
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from kit import BIN, ROOT, SANITIZED, Case, main

PROGRAMS = sorted(path.name for path in BIN.glob("railfab*") if "bench" not in path.name and "fuzz" not in path.name)
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Installed(Case):
    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="railfab-test-")).resolve()
        cls.addClassCleanup(shutil.rmtree, folder)
        folder.chmod(0o755)
        subprocess.run(["cmake", "--install", BIN.parent, "--prefix", folder / "first"], check=True,
                       stdout=subprocess.DEVNULL, umask=0o022)
        cls.prefix = (folder / "first").rename(folder / "moved here")

    def ask_installed(self, program, *arguments, **how):
        return self.call(*arguments, program=self.prefix / "bin" / program, **{"cwd": self.scratch, **how}).stdout

    def helps(self, *words):
        """Those words with their help, then the same for each command that it lists."""
        text = self.ask_installed(*words, "--help")
        yield words, text
        for command in re.findall(r"(?m)^  (\w+)", text.partition("Commands:\n")[2].partition("\n\n")[0]):
            yield from self.helps(*words, command)

    def completions(self, line):
        words = line.split(" ")
        script = (f"source {shlex.quote(str(self.prefix))}/share/bash-completion/completions/{words[0]}\n"
                  f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}\n"
                  f"_railfab {shlex.join([words[0], words[-1], words[-2]])}\n"
                  'echo "${COMPREPLY[@]}"')
        done = self.call("-c", script, program="bash", env={"PATH": f"{self.prefix}/bin:{os.defpath}"})
        self.assertEqual(done.stderr, "")
        return done.stdout.split()

    @unittest.skipIf(SANITIZED, "its parts have their own tests, and it is slow under a sanitizer")
    def test_an_ordinary_user_runs_the_demo_in_any_folder(self):
        done = self.call("demo", program=self.prefix / "bin/railfab", cwd="/usr", env={"TERM": "xterm"}, **NOBODY)
        text = done.stdout
        self.assertEqual((done.stderr, "\033" in text), ("", False), "a pipe gets no progress bar and no colour")
        commands = [shlex.split(line) for line in re.findall(r"(?m)^\$ (.*)", text)]
        self.assertEqual([words[:2] for words in commands], [["railfab", "replay"]] * 2 + [["railfab", "run"]])
        self.assertEqual(["--live" in words for words in commands], [True, False, False])
        for words in commands:
            self.assertTrue(Path(words[2]).is_relative_to(self.prefix), words)
        self.assertEqual(re.findall(r"(?m)^(\w+) .*x  fastest$", text), ["flowlet", "spray"], text)

    def test_nothing_leads_back_to_the_checkout(self):
        for path in self.prefix.rglob("*"):
            self.assertTrue(path.resolve(strict=True).is_relative_to(self.prefix), path)
        self.assertIn("/moved%20here/share/railfab/scenario.schema.json\n", self.ask_installed("railfab", "init", "-"))

    def test_the_examples_units_and_manual_are_there(self):
        for source, pattern, place in (("configs", "**/*.yaml", "share/railfab/configs"),
                                       ("pcaps", "**/*.pcap*", "share/railfab/pcaps"),
                                       ("configs/systemd", "*", "lib/systemd/system"),
                                       ("docs", "**/*", "share/doc/railfab/docs")):
            found, wanted = ({path.relative_to(top) for path in top.glob(pattern)}
                             for top in (self.prefix / place, ROOT / source))
            self.assertEqual((found, bool(found)), (wanted, True))

    def test_a_program_without_its_examples_says_so(self):
        alone = self.fresh("railfab")
        shutil.copy(self.prefix / "bin/railfab", alone)
        self.assertIn("install railfab again", self.call("demo", program=alone, status=1).stderr)

    def test_the_example_plugin_builds_with_pkg_config(self):
        flags = self.call("--cflags", "railfab", program="pkg-config",
                          env={"PATH": os.defpath, "PKG_CONFIG_PATH": str(self.prefix / "share/pkgconfig")}).stdout
        examples = self.prefix / "share/railfab/configs"
        self.call("-shared", "-fPIC", *shlex.split(flags), examples / "plugins/sticky.c", "-o", "sticky.so",
                  program="cc", cwd=self.scratch)
        self.assertRegex(self.ask_installed("railfab", "run", examples / "clos.yaml", "--policy", "./sticky.so", "--json",
                                            "--set", "workload={kind: permutation, size: 64KiB}"), '"status": "completed"')

    def test_everything_has_a_version_an_example_and_a_man_page(self):
        found = [entry for program in PROGRAMS for entry in self.helps(program)]
        self.assertLessEqual({("railfab", "run"), ("railfab", "lab", "show"), ("railfab-switch",)}, set(dict(found)))
        for words, text in found:
            with self.subTest(words):
                self.assertRegex(self.ask_installed(*words, "--version"), rf"^{words[0]} \d+\.\d+\.\d+\n$")
                example = re.search(r"(?m)^Example.*:\n  (.*railfab.*)", text)[1]
                self.assertIn(" ".join(words[1:]), example)
                page = gzip.decompress((self.prefix / f"share/man/man1/{'-'.join(words)}.1.gz").read_bytes())
                page = page.decode().replace("\\-", "-").replace("\\e", "\\").replace("\\(aq", "'")
                self.assertIn(f".EX\n{example}\n", page)
                for option in re.findall(r"(?m)^ {2,6}((?:-., )?--\S+)", text.partition("\nExample")[0]):
                    self.assertIn(f".TP\n\\fB{option}\\fR\n", page)

    def test_help_may_come_before_the_command(self):
        self.assertEqual(self.call("help", "lab", "show").stdout, self.call("lab", "show", "--help").stdout)

    def test_bash_completes_commands_verbs_and_options(self):
        for line, wanted in (("railfab r", ["replay", "run"]), ("railfab lab de", ["deploy", "destroy"]),
                             ("railfab run x.yaml --see", ["--seed", "--seeds"]), ("railfab lab show --w", ["--watch"]),
                             ("railfab lab exec --w", []), ("railfab run ", []), ("railfab inspect --only ", ["roce", "tcp"]),
                             ("railfab-switch --so", ["--socket"]), ("railfab-control --on", ["--once"])):
            self.assertEqual(self.completions(line), wanted, line)


class RunScript(Case):
    def test_without_apt_it_lists_the_packages(self):
        tools = self.fresh("bin")
        tools.mkdir()
        for name in "dirname", "readlink":
            (tools / name).symlink_to(shutil.which(name))
        done = self.call(ROOT / "run", "test", program=shutil.which("bash"), env={"PATH": str(tools)}, status=1)
        self.assertRegex(done.stderr, r"no apt.* libdpdk-dev .* libcmocka-dev .*\n.*cmake")


if __name__ == "__main__":
    main()
