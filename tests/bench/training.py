"""What one step of a 70B model on 1,024 GPUs costs to run, with no shortcut."""
import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def measure(binaries):
    done = subprocess.run([binaries / "railfab", "run", ROOT / "configs/training-70b.yaml", "--json",
                           "--set", "hardware=ideal", "--set", "fabric.scale_up.rate=3600Gbps"],
                          capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"the training step failed: {done.stderr}")
    (run,) = json.loads(done.stdout)["runs"]
    cost, (step,) = run["cost"], run["training"]
    return {"wall_s": cost["wall_s"], "cpu_s": cost["cpu_s"], "mb": cost["peak_rss_bytes"] / 1e6,
            "mhops": run["packets"]["data_hops"] / 1e6, "step_ms": step["step_us"] / 1000, "mfu": step["mfu"]}


if __name__ == "__main__":
    print(json.dumps(measure(ROOT / "build/bin"), indent=2))
