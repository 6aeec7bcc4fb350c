"""Processor time and peak memory of `split` on ten times the articles. Linux only.

    python benchmarks/corpus_scale.py [--times 10] [--splitter fast] [--packages PATTERN] [--bucket]

Each copy of an article gets its own ids and title, or it would be dropped as a duplicate. All go in one
archive. Memory is the proportional set size summed over the command's processes, sampled five times a second.
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from common import DATA

_ID = re.compile(rb'(<article-id pub-id-type="(?:pmc|pmid|doi)">[^<]*)')


def get_child_cpu_seconds() -> float:
    """Return the CPU time of the child processes that have exited."""
    times = os.times()
    return times.children_user + times.children_system


def create_copies_archive(times: int, packages: str) -> Path:
    """Return an archive of `times` copies. It is cached, since writing takes longer than splitting."""
    path = Path(gettempdir(), f"vocabkit-articles-{re.sub(r'[^A-Za-z0-9]', '', packages)}-x{times}.tar.gz")
    if not path.exists():
        with tarfile.open(path.with_suffix(".part"), "w:gz", compresslevel=1) as output:
            for copy in range(times):
                for source in sorted((DATA / "pmc").glob(packages)):
                    add_copy(source, copy, output)
        path.with_suffix(".part").rename(path)
    return path


def add_copy(source: Path, copy: int, output: tarfile.TarFile) -> None:
    with tarfile.open(source, "r|gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            xml = _ID.sub(rb"\g<1>%03d" % copy, archive.extractfile(member).read())
            xml = xml.replace(b"</article-title>", b", part %d</article-title>" % copy, 1)
            header = tarfile.TarInfo(f"{copy}/{member.name}")
            header.size = len(xml)
            output.addfile(header, io.BytesIO(xml))


def write_bucket(archive: Path, bucket: Path) -> Path:
    with tarfile.open(archive, "r|gz") as members:
        for number, member in enumerate(members, 1):
            xml = re.sub(rb'(?<=pub-id-type="pmc">)[^<]*', b"%d" % number, members.extractfile(member).read())
            metadata = json.dumps({"pmcid": f"PMC{number}", "version": 1, "license_code": "CC BY"})
            (directory := bucket / f"PMC{number}.1").mkdir(parents=True)
            for extension, content in {
                "xml": xml,
                "json": metadata.encode(),
                "txt": b"Text.",
                "pdf": b"%PDF",
            }.items():
                (directory / f"{directory.name}.{extension}").write_bytes(content)
    return bucket


def get_process_tree_memory(process: int) -> int:
    with suppress(OSError, TypeError):  # the process has exited
        process_bytes = (
            int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[1]) * 1024
        )
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return process_bytes + sum(get_process_tree_memory(int(child)) for child in children)
    return 0


def measure_split(archive: Path, splitter: str) -> tuple[float, int]:
    with TemporaryDirectory() as directory:
        command = [
            sys.executable,
            "-m",
            "vocabkit",
            "split",
            archive,
            "-o",
            directory,
            "--splitter",
            splitter,
        ]
        start, peak = get_child_cpu_seconds(), 0
        with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, get_process_tree_memory(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
            seconds = get_child_cpu_seconds() - start
            result = json.load(process.stdout)
    print(
        f"{result['documents']:,} articles, {result['sentences']:,} sentences: "
        f"{seconds:.1f} s of processor time, {peak / 1e6:.0f} MB"
    )
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--splitter", default="fast")
    parser.add_argument(
        "--packages", default="*.tar.gz", help="a pattern for the packages of articles to use"
    )
    parser.add_argument("--bucket", action="store_true", help="as folders, in the layout of PMC's bucket")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        inputs = [create_copies_archive(times, options.packages) for times in (1, options.times)]
        if options.bucket:
            inputs = [write_bucket(archive, Path(scratch, archive.name)) for archive in inputs]
        small, large = (measure_split(source, options.splitter) for source in inputs)
    print(f"{large[0] / small[0]:.2f}x the time, {large[1] / small[1]:.2f}x the peak memory")


if __name__ == "__main__":
    main()
