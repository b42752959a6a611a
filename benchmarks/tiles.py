"""One float64 product with each kernel, beside rbf's and beside an earlier release's.

python benchmarks/tiles.py [--rows 20000] [--release PYTHON]
"""

from harness import command_line, measure, ratio

LIMITS = {"matern": 3, "laplacian": 3, "learned": 4, "chi2": 6}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    arguments = parser.parse_args()
    for width in (16, 64):
        size = {"n": arguments.rows, "widths": [width], "repeats": 9}
        rbf = measure(f"d={width}: rbf", "ours.product", **size)["seconds"]
        if arguments.release:
            release = measure(f"d={width}: rbf, release", "ours.product", python=arguments.release, **size)
            ratio("times faster than the release", release["seconds"] / rbf, 1)
        for kernel, limit in LIMITS.items():
            other = measure(f"d={width}: {kernel}", "ours.product", kernel=kernel, **size)
            ratio("times rbf's time", other["seconds"] / rbf, f"at most {limit}")


if __name__ == "__main__":
    main()
