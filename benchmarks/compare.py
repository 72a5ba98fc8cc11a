"""Run mapsolve and the best peer over both corpora, print the comparison, and draw models proved against time.

    python benchmarks/compare.py SUITE RUNS

SUITE holds `referee`, which runs each solver as a whole process and scores its answer independently, and the corpora,
each with a full run of all peers. That run picks each model's best peer, which then runs again on this machine. RUNS
keeps the peers' environment and their finished runs, so a second call repeats only mapsolve's.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

CORPORA = {"applications": ("Applications", 10), "map": ("Competition models", 20)}  # Titles and seconds.


def peer_python(folder: Path) -> Path:
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        packages = ["scipy", "highspy", "pulp<4", "pytoulbar2", "ortools", "python-sat"]
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def read_runs(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def proved(run: dict) -> bool:
    return run["status"] == "optimal" and run["seconds"] <= run["limit"]


def quickest(runs: list[dict]) -> dict[str, dict]:
    return {run["instance"]: run for run in sorted(filter(proved, runs), key=lambda run: -run["seconds"])}


def compare(python: Path, suite: Path, folder: Path, corpus: str) -> tuple[list[dict], list[dict]]:
    """Our runs and the peers'. A peer that proved nothing in the full run counts as it stands there."""
    ours, again, failed = (folder / f"{corpus}-{name}.jsonl" for name in ("ours", "peers", "unproved"))
    models, full = suite / "corpus" / corpus, read_runs(suite / "corpus" / corpus / "peers.jsonl")
    run = [python, "-B", suite / "referee/run.py", "--corpus", models, "--seconds", str(CORPORA[corpus][1])]
    for instance, best in quickest(full).items():
        subprocess.run([*run, "--only", f"^{re.escape(instance)}$", again, best["solver"]], check=True)
    failed.write_text("".join(json.dumps(run) + "\n" for run in full if not proved(run)))
    ours.unlink(missing_ok=True)
    subprocess.run([*run, ours, "mapsolve"], check=True)
    report = [suite / "referee/report.py", failed, again, ours, "--reference", models / "reference.csv"]
    subprocess.run([python, "-B", *report], check=True)
    return read_runs(ours), read_runs(again)


def draw(runs: dict[str, tuple[list[dict], list[dict]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (corpus, (ours, theirs)) in zip(figure.subplots(1, len(runs)), runs.items(), strict=True):
        title, limit = CORPORA[corpus]
        for label, own in ("mapsolve", ours), ("best peer, model by model", theirs):
            seconds = sorted(run["seconds"] for run in quickest(own).values())
            counts = [*range(len(seconds) + 1), len(seconds)]
            axes.step([0.03, *seconds, limit], counts, where="post", linewidth=2, label=f"{label} ({len(seconds)})")
        axes.set(xscale="log", xlim=(0.03, limit), ylim=(0, len(ours)), title=title)
        axes.set(xlabel="Seconds per model (whole process, one thread)", ylabel=f"Models proved, of {len(ours)}")
        axes.set_xticks(ticks := [0.1, 0.3, 1, 3, 10], map(str, ticks))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--plot", type=Path, default=Path(__file__).resolve().parents[1] / "docs/proved.png")
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    python = peer_python(arguments.runs / "venv")
    os.environ.setdefault("MAPSOLVE", str(Path(sys.executable).with_name("mapsolve")))
    draw({corpus: compare(python, arguments.suite, arguments.runs, corpus) for corpus in CORPORA}, arguments.plot)


if __name__ == "__main__":
    main()
