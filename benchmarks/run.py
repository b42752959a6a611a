"""rkmflow and its peers side by side, each in a process of its own.

    python benchmarks/run.py [NAME ...] [--release PYTHON]

The search benchmark needs RKMFLOW_DATA. Run them on an otherwise idle machine.
"""

import os
import sys
import tempfile

from harness import HERE, command_line, measure, process, ratio, show

CORES = os.cpu_count()
RELEASE = None


def _ours(title, function, **options):
    """Our figures, and beside them the release's if one was given."""
    ours = measure(title, function, **options)
    if RELEASE:
        old = measure("  the release", function, python=RELEASE, **options)
        ratio("times faster than the release", old["seconds"] / ours["seconds"], 1)
    return ours


def _kernel_ridge(data, sigma):
    try:
        return measure("KernelRidge", "peers.kernel_ridge", data=data, sigma=sigma)
    except RuntimeError:  # threaded OpenBLAS can crash on a factorisation this large
        return measure(
            "KernelRidge, solve on 1 thread", "peers.kernel_ridge", data=data, sigma=sigma, blas_threads=1
        )


def magic():
    """MvRKM fit, MAGIC, two views, sigma 2, rho 1, tol 1e-6"""
    ours = _ours("rkmflow", "ours.fit", data="magic", sigma=2)
    small = _ours("rkmflow, memory=500MB", "ours.fit", data="magic", sigma=2, memory="500MB")
    ridge = _kernel_ridge("magic", 2)
    cg = measure("himalaya CG", "peers.himalaya", data="magic", sigma=2)
    ratio("times faster than KernelRidge", ridge["seconds"] / ours["seconds"], 15)
    ratio("the same with memory=500MB", ridge["seconds"] / small["seconds"], 15)
    ratio("times faster than himalaya", cg["seconds"] / ours["seconds"], 8)


def svc():
    """Fit and prediction, 70:30, default settings"""
    for data in ("magic", "letter"):
        peer = measure(f"{data}: SVC", "peers.svc", data=data)
        for model in ("TMvRKM", "MvRKM"):
            ours = _ours(f"{data}: {model}", "ours.fit_and_predict", data=data, model=model)
            ratio(
                "times faster than SVC",
                peer["seconds"] / ours["seconds"],
                (data, model) == ("magic", "TMvRKM") and 1,
            )


def product():
    """One float64 kernel product, 20,000 rows"""
    limit = measure("one core", "peers.machine")
    for width in (16, 64):
        ours = measure(f"d={width}: rkmflow", "ours.product", n=20_000, widths=[width])
        peer = measure(f"d={width}: KeOps", "peers.keops", n=20_000, width=width)
        ratio("times faster than KeOps", peer["seconds"] / ours["seconds"], 8)
        # One triangle of K: a dot product, two multiply-adds and one exp for each value.
        ideal = 0.2 * ((2 * width + 4) / limit["GFLOP_per_s"] + 1 / limit["G_exp_per_s"]) / CORES
        ratio("share of the limit set by BLAS and NumPy's exp", ideal / ours["seconds"])


def nystrom():
    """solver=nystrom, 20 columns, 2,000 centres, from disk"""
    with tempfile.TemporaryDirectory() as folder:
        measure(None, "workloads.write_synthetic", folder=folder, n=10**6, widths=[20])
        million = measure("1,000,000 rows, memory=1GB", "ours.nystrom", folder=folder, memory="1GB")
        peer = measure(
            "Nystroem + Ridge, 100,000 rows", "peers.nystroem", folder=folder, rows=10**5, n_centres=2000
        )
        ratio("times faster than ten times the peer", 10 * peer["seconds"] / million["seconds"], 4)
        measure(None, "workloads.write_synthetic", folder=folder, n=10**7, widths=[20])
        many = measure("10,000,000 rows, memory=2GB", "ours.nystrom", folder=folder, memory="2GB")
        ratio("times the time of a million", many["seconds"] / million["seconds"], "at most 12")


def memory():
    """Exact fits within a budget"""
    large = _ours("100,000 rows, memory=1GB", "ours.large_fit", n=10**5, memory="1GB")
    ratio("peak GB", large["peak_MB"] / 1000, "under 1.5")
    with tempfile.TemporaryDirectory() as folder:
        measure(None, "workloads.write_synthetic", folder=folder, n=16_000, widths=[5000, 3000])
        measure(None, "workloads.write_table", folder=folder)
        for files in (
            ["data.path=[view0.npy,view1.npy]"],
            ["data.path=table.parquet", "data.views=[5000,3001]"],
        ):
            whole, _ = process(
                "-m", "rkmflow", "data=file", *files, "data.labels=y.npy", "memory=250MB", cwd=folder
            )
            show(f"runner, 250MB, {files[0]}", whole)
            ratio("peak MB over the budget", whole["peak_MB"] - 250, "at most 400")


def scaling():
    """Time against rows, two views; also draws docs/pictures/scaling.svg"""
    steps = [measure(f"one product, {n:,} rows", "ours.product", n=n, widths=[10, 8]) for n in (10**4, 10**5)]
    ratio("growth of one iteration's product", steps[1]["seconds"] / steps[0]["seconds"], "at most 120")
    lines = {
        "KernelRidge": ("peers.kernel_ridge", {"sigma": "scale"}, [2500, 5000, 10_000, 15_000]),
        "rkmflow, exact": ("ours.fit", {"repeats": 1}, [2500, 5000, 10_000, 20_000, 40_000, 80_000]),
        "rkmflow, Nystrom": ("ours.fit", {"repeats": 1, "solver": "nystrom"}, [10_000, 80_000, 640_000]),
    }
    points = {
        title: [(n, measure(f"{title}, {n:,}", function, data=str(n), **options)["seconds"]) for n in sizes]
        for title, (function, options, sizes) in lines.items()
    }
    measure(None, "plots.scaling", points=points, path=str(HERE.parent / "docs/pictures/scaling.svg"))


def search():
    """search=paper for TMvRKM on aus, and search=auto on large data"""
    ours, peer = _ours("rkmflow", "ours.paper_search"), measure("dense refits", "peers.dense_paper_search")
    ratio("times faster than refits", peer["seconds"] / ours["seconds"], 80)
    for data in ("magic", "50000"):
        for model in ("TMvRKM", "MvRKM"):
            cost = _ours(f"auto, {model}, {data}", "ours.search_cost", data=data, model=model)
            ratio("search, in final fits", cost["seconds"] / cost["fit_seconds"], "at most about 5")


def start():
    """Imports, the first model, and --help"""

    def median(*arguments):
        return sorted(process(*arguments)[0]["seconds"] for _ in range(7))[3]

    base, ours = median("-c", "import sklearn.base"), median("-c", "import rkmflow; rkmflow.TMvRKM()")
    usage = median("-m", "rkmflow", "--help")
    show("seconds", {"sklearn.base": base, "first_model": ours, "help": usage})
    ratio("--help, times faster than importing sklearn.base", base / usage, 1)


BENCHMARKS = (magic, svc, product, nystrom, memory, scaling, search, start)

if __name__ == "__main__":
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    parser = command_line(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    arguments = parser.parse_args()
    names, RELEASE = arguments.names, arguments.release
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark called {min(unknown)}")
    failed = False
    for name in names or known:
        print(f"{name}: {known[name].__doc__}", flush=True)
        try:
            known[name]()
        except RuntimeError as error:
            print(f"  not measured: {error}")
            failed = True
    sys.exit(failed)
