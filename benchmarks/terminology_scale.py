"""Time and memory of `vocabkit glossary` on a generated MRCONSO.RRF, beside a loop that splits its lines.

python benchmarks/terminology_scale.py 1500000 15000000
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = [("ENG", "MSH"), *(("ENG", f"SRC{n}") for n in range(9)), *(("SPA", f"SPA{n}") for n in range(5))]
SPLIT_SCRIPT = "import sys\nfor line in open(sys.argv[1], encoding='utf-8'): line.split('|')"
STORAGE_SCRIPT = """import os, sys, time
from vocabkit.terminology import load_terminology, read_terminology, save_terminology
save_terminology(read_terminology(sys.argv[1]), sys.argv[2])
start = time.process_time()
concepts = load_terminology(sys.argv[2]).concepts
seconds = time.process_time() - start
print(f"stored in {os.path.getsize(sys.argv[2]) / 1e6:.0f} MB, loaded in {seconds:.1f} s")"""


def write_mrconso(path, row_count):
    """Write concepts of five rows each, one in 15 from MeSH, with distinct names of 40 characters."""
    rng = random.Random(0)
    words = ["".join(rng.choices("aeioucdlmnprst", k=10)) for _ in range(9973)]
    with path.open("w", encoding="utf-8") as file:
        for concept in range(row_count // 5):
            language, source = SOURCES[concept % 15]
            stem = f"{words[concept % 9973]} {words[concept // 9973]}"
            file.writelines(
                f"C{concept:07}|{language}|{'S' if n else 'P'}|L{concept:07}|PF|S{concept:07}|Y|"
                f"A{concept:07}{n}||M{concept:07}|D{concept:07}|{source}|ET|D{concept:07}|"
                f"{stem} {words[n]} disease|0|N|256|\n"
                for n in range(5)
            )


def measure_process(*arguments):
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


for row_count in map(int, sys.argv[1:]):
    with tempfile.TemporaryDirectory() as directory:
        release, table = Path(directory, "MRCONSO.RRF"), Path(directory, "names.tsv")
        write_mrconso(release, row_count)
        baseline, *_ = measure_process("-c", SPLIT_SCRIPT, release)
        seconds, memory, output = measure_process(
            "-m", "vocabkit", "glossary", release, "--source", "MSH", "-o", table
        )
        print(f"{row_count:,} rows, {release.stat().st_size / 1e6:,.0f} MB;", output.split("\n")[2])
        print(f"  {seconds:.1f} CPU s ({seconds / baseline:.1f} times {baseline:.1f} s), {memory:.0f} MB")
        seconds, memory, output = measure_process("-c", STORAGE_SCRIPT, table, Path(directory, "stored"))
        print(f"  its table: read in {seconds:.1f} s, {memory:.0f} MB;", output, end="")
