"""Every scenario in configs/ is valid."""
from kit import ROOT, Case, main


class Configs(Case):
    def test_each_scenario_is_valid(self):
        paths = sorted((ROOT / "configs").rglob("*.yaml"))
        self.assertGreater(len(paths), 10)
        for path in paths:
            with self.subTest(path.name):
                self.assertGreater(self.ask("validate", path)["hosts"], 1)


if __name__ == "__main__":
    main()
