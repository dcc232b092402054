"""`make bench`: measure the real `sansheng run`, and print Markdown. docs/benchmarks.md gives the methods."""

import argparse
import gc
import os
import sys
import time
import traceback

from tests.bench import (
    burst,
    chat,
    documents,
    edict,
    figures,
    footprint,
    handoff,
    history,
    install,
    large,
    machine,
    parallel,
    proof,
    space,
    traffic,
)
from tests.conftest import is_inherited

BENCHMARKS = {
    "talk": chat.small_talk,
    "commands": chat.commands,
    "handoff": handoff.measure,
    "edict": edict.measure,
    "proof": proof.measure,
    "requests": traffic.measure,
    "memory": footprint.memory,
    "start": footprint.start,
    "install": install.measure,
    "parallel": parallel.measure,
    "history": history.measure,
    "large": large.repository,
    "vendor": large.setup_files,
    "year": space.year,
    "decade": space.decade,
    "files": space.large_files,
    "documents": documents.measure,
    "burst": burst.hundred,
    "flood": burst.thousand,
}


def main():
    names, scale = chosen(sys.argv[1:])
    prepare_process()
    print(machine.describe(scale), end="\n\n", flush=True)
    results, failed = [], []
    for name in names:
        began = time.monotonic()
        try:
            results += BENCHMARKS[name](lambda full: max(1, round(full * scale)))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
        gc.collect()
    print(figures.markdown(results))
    if failed:
        sys.exit(f"These could not be measured: {', '.join(failed)}.")


def chosen(arguments):
    known = ", ".join(BENCHMARKS)
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {known}; all by default")
    parser.add_argument("--skip", action="append", default=[], metavar="NAME", help="leave this one out")
    parser.add_argument("--scale", type=float, default=1, help="multiply every count of samples and edicts")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names + options.skip if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {known}")
    if not 0 < options.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    return [name for name in options.names or BENCHMARKS if name not in options.skip], options.scale


def prepare_process():
    for name in filter(is_inherited, list(os.environ)):
        del os.environ[name]
    # An installed bot has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The fakes are threads of this process. They must not wait for a collection, nor 5 ms for each other.
    gc.disable()
    sys.setswitchinterval(0.0002)


if __name__ == "__main__":
    main()
