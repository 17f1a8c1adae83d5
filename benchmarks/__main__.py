"""Run every benchmark, or those whose names contain one of the given words."""

import argparse
import importlib
import inspect
import os
import pkgutil
import platform

import benchmarks
from benchmarks.harness import BENCHMARKS, Unavailable


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="for example: speed, or gradient-dimension")
    parser.add_argument("--list", action="store_true", help="name the benchmarks and stop")
    options = parser.parse_args()
    for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    chosen = [name for name in BENCHMARKS if any(word in name for word in options.words or [""])]
    if not chosen:
        parser.error(f"no benchmark matches; choose from {', '.join(BENCHMARKS)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in chosen:
        about = BENCHMARKS[name].__doc__ or inspect.getmodule(BENCHMARKS[name]).__doc__
        print(f"\n## {name}: {about}", flush=True)
        if not options.list:
            try:
                BENCHMARKS[name]()
            except Unavailable as reason:
                print(f"skipped: {reason}")


if __name__ == "__main__":
    main()
