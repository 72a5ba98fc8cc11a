"""Reading, writing, converting and batches. Further arguments are UAI files whose reading is timed too."""

import gzip
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import command, compare, print_header, print_row, show_seconds

import mapsolve

RNG = np.random.default_rng(0)


def chain(tables):
    model = mapsolve.FactorGraph()
    names = model.add_variables(len(tables) + 1, tables.shape[1])
    model.add_factors(np.column_stack([names[:-1], names[1:]]), tables, log=True)
    return model


def models():
    yield "tiny", chain(RNG.normal(size=(3, 2, 2)))
    for scale, count in ("1x", 100), ("10x", 1000):
        shape = count, 40, 40
        yield f"17-digit entries, {scale}", chain(RNG.normal(size=shape))
        yield f"runs of one entry, {scale}", chain(np.where(RNG.random(shape) < 0.03, np.log(0.25), np.log(5e-10)))
        yield f"2x2 tables, {scale}", chain(np.log(RNG.integers(1, 10**6, (300 * count, 2, 2)) / 10**6))


def listed_tuples(count):
    """A .cfn file as toulbar2 dumps a sparse model: named states, and tuples of their indices."""
    variables = {f"x{variable}": [f"v{state}" for state in range(12)] for variable in range(count + 1)}
    functions = {}
    for first in range(count):
        rows = np.argwhere(RNG.random((12, 12)) < 0.3)
        costs = np.column_stack([rows, RNG.integers(1, 100, len(rows))]).ravel().tolist()
        functions[f"f{first}"] = {"scope": [f"x{first}", f"x{first + 1}"], "defaultcost": 0, "costs": costs}
    return json.dumps({"problem": {"name": "x", "mustbe": "<1000000"}, "variables": variables, "functions": functions})


def with_numpy(path):
    numbers = np.fromstring(path.read_text().split(maxsplit=1)[1], sep=" ")
    with np.errstate(divide="ignore"):
        return np.log(numbers, out=numbers)


def with_toulbar2(path):
    if not importlib.util.find_spec("pytoulbar2"):
        return None
    import pytoulbar2

    return lambda: pytoulbar2.CFN(verbose=-1).Read(str(path))


def size(path):
    return f"{path.stat().st_size / 1e6:.1f} MB"


def time_uai_reading(name, path):
    compare(f"read UAI, {name} ({size(path)})", lambda: mapsolve.read(path), "np.fromstring", lambda: with_numpy(path))


def time_writing(name, model, path):
    """The baseline writes the bare numbers, as they would stand in the file."""
    numbers = np.exp(model.flat.values) if path.suffix == ".uai" else model.flat.values.astype(int)
    compare(name, partial(mapsolve.write, model, path), "ndarray.tofile", partial(numbers.tofile, f"{path}.txt", " "))


def time_uai(folder):
    path, packed = folder / "model.uai", folder / "model.LG.gz"
    for name, model in models():
        mapsolve.write(model, path)
        time_uai_reading(name, path)
        time_writing(f"write UAI, {name}", model, path)
    mapsolve.write(model, plain := folder / "model.LG")
    gzip_alone = partial(subprocess.run, ["gzip", "-4", "-c", plain], stdout=subprocess.DEVNULL)
    compare(f"`convert` UAI to .LG.gz ({size(path)})", command("convert", path, packed), "`gzip -4` alone", gzip_alone)


def time_cost_files(folder):
    for count in 3, 5_000, 50_000:
        model = chain(-1.0 * RNG.integers(0, 100, (count, 5, 5)))
        model.objective_sign = -1
        for path in folder / "model.wcsp", folder / "model.cfn":
            time_writing(f"write {path.suffix}, {count:,} tables", model, path)
            name = f"read {path.suffix}, {count:,} tables ({size(path)})"
            compare(name, lambda path=path: mapsolve.read(path), "toulbar2", with_toulbar2(path))
        path.write_text(listed_tuples(count // 5 + 1))
        name = f"read .cfn, {count // 5 + 1:,} lists of tuples ({size(path)})"
        compare(name, partial(mapsolve.read, path), "toulbar2", with_toulbar2(path))
        path = folder / "model.wcnf"
        starts = RNG.integers(1, count + 1, (4 * count, 1))
        literals = (starts + np.arange(3)) * RNG.choice([-1, 1], (4 * count, 3))
        rows = np.column_stack([RNG.integers(1, 100, 4 * count), literals, np.zeros(4 * count)])
        np.savetxt(path, rows, "%d", header=f"p wcnf {count + 2} {4 * count} {10**9}", comments="")
        name = f"read .wcnf, {4 * count:,} clauses ({size(path)})"
        compare(name, lambda path=path: mapsolve.read(path), "toulbar2", with_toulbar2(path))


def time_constraints(folder):
    path, count = folder / "long.wcnf", 500_000
    firsts, lengths = RNG.integers(1, 99_000, count).tolist(), RNG.choice([2, 3, 5, 8, 12], count).tolist()
    clauses = (" ".join(map(str, range(first, first + length))) for first, length in zip(firsts, lengths, strict=True))
    path.write_text("".join(f"{1 + index % 99} {clause} 0\n" for index, clause in enumerate(clauses)))
    compare(f"read .wcnf, {count:,} clauses of 2 to 12 literals ({size(path)})", partial(mapsolve.read, path))
    path, count = folder / "model.opb", 100_000
    rows = zip(RNG.integers(1, 20_000, count).tolist(), RNG.integers(1, 9, (count, 6)).tolist(), strict=True)
    sums = (" ".join(f"+{weight} x{number}" for number, weight in enumerate(weights, first)) for first, weights in rows)
    path.write_text("".join(f"{terms} >= 7 ;\n" for terms in sums))
    compare(f"read .opb, {count:,} constraints of 6 terms ({size(path)})", partial(mapsolve.read, path))


def time_networks(folder):
    """pgmpy's largest networks, in each format that it can write. Both sides build the model."""
    if not importlib.util.find_spec("pgmpy"):
        return
    from pgmpy import readwrite

    for name in "munin", "diabetes":
        path, shipped = folder / f"{name}.bif", Path(readwrite.__file__).parents[1] / "utils/example_models"
        path.write_bytes(gzip.decompress((shipped / f"{name}.bif.gz").read_bytes()))
        network = mapsolve.to_pgmpy(mapsolve.read(path))
        for kind in "BIF", "NET", "XMLBIF", "XDSL":
            path, reader = path.with_suffix(f".{kind.lower()}"), getattr(readwrite, f"{kind}Reader")
            if kind != "BIF":
                with np.printoptions(threshold=sys.maxsize):  # Or its NET files have "..." for most numbers.
                    getattr(readwrite, f"{kind}Writer")(network).write(str(path))
            # pgmpy reads these NET files for many minutes.
            theirs = None if kind == "NET" else lambda path=path, reader=reader: reader(str(path)).get_model()
            compare(f"read {kind}, {name} ({size(path)})", lambda path=path: mapsolve.read(path).flat, "pgmpy", theirs)


def time_refusal(folder):
    path = folder / "huge.uai.gz"
    path.write_bytes(gzip.compress(bytes(1 << 24)) * 1000)

    def refuse():
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

        process = subprocess.run([sys.executable, "-m", "mapsolve", "solve", path], capture_output=True, preexec_fn=cap)
        assert b"unpacks to over" in process.stderr

    compare("refuse a file that unpacks to 16 GB, under a 1 GB cap", refuse)


def time_batches(folder):
    model, rows = folder / "small.uai", folder / "rows.csv"
    mapsolve.write(chain(RNG.normal(size=(20, 3, 3))), model)
    for count in 1, 1_000, 10_000:
        np.savetxt(rows, RNG.integers(0, 3, (count, 2)), "%d", ",", header="0,7", comments="")
        compare(f"`batch`, {count:,} rows of evidence", command("batch", model, "--evidence", rows))
    if importlib.util.find_spec("distributed"):
        from distributed import LocalCluster

        np.savetxt(rows, RNG.integers(0, 3, (500, 2)), "%d", ",", header="0,7", comments="")
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            started = time.perf_counter()
            mapsolve.batch(model, evidence=rows, scheduler=cluster.scheduler_address)
            print_row(["`batch`, 500 rows on two Dask workers", show_seconds(time.perf_counter() - started), *[""] * 4])


if __name__ == "__main__":
    print_header()
    for argument in map(Path, sys.argv[1:]):
        time_uai_reading(argument.stem, argument)
    with tempfile.TemporaryDirectory() as temporary:
        for section in time_uai, time_cost_files, time_constraints, time_networks, time_refusal, time_batches:
            section(Path(temporary))
