"""Runs clang-tidy on the project's sources, skipping those that have passed unchanged.

A pass is remembered under a hash of all that decides it: clang-tidy's version, its configuration
for the file, the compile command, and the content of the file and of every header that it includes.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
DATABASE = BUILD / "compile_commands.json"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "graphkiln" / "tidy"
TIDY = ["clang-tidy-22", "-p", str(BUILD), "--quiet"]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_commands() -> dict[Path, str]:
    """The command for each source, generated ones aside."""
    commands = {Path(row["file"]): row["command"] for row in json.loads(DATABASE.read_text())}
    return {path: command for path, command in commands.items() if BUILD not in path.parents}


def files_read() -> dict[Path, list[str]]:
    """Each source, with itself and all that it includes."""
    scan = output_of(
        "clang-scan-deps-22", f"--compilation-database={DATABASE}", "--format=experimental-full"
    )
    return {
        Path(command["input-file"]): command["file-deps"]
        for unit in json.loads(scan)["translation-units"]
        for command in unit["commands"]
    }


@functools.cache
def digest_of(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def passes(source: Path, facts: list[str]) -> bool:
    """Checks one source, unless it has passed before with the same `facts`."""
    configuration = output_of(*TIDY, "--dump-config", str(source))
    # Without the root, checkouts at different paths share their results.
    key = "\n".join([configuration, *facts]).replace(str(ROOT), "")
    stamp = CACHE / hashlib.sha256(key.encode()).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run([*TIDY, str(source)], check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="default: all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    commands = compile_commands()
    sources = [source.resolve() for source in args.sources] or sorted(commands)
    if unknown := [str(source) for source in sources if source not in commands]:
        parser.error(f"not compiled by the build: {', '.join(unknown)}")

    version = output_of(*TIDY, "--version").splitlines()[0]
    reads = files_read()
    facts = [
        [version, commands[source], *(f"{path} {digest_of(path)}" for path in reads[source])]
        for source in sources
    ]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = sum(pool.map(passes, sources, facts))
    print(f"clang-tidy: {passed} of {len(sources)} files pass")
    return 0 if passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
