"""How fast ingesting is beside the embedder alone, and how its cost grows with the input.

    uv run python benchmarks/ingest.py [--chunks 1000] [--megabytes 4] [--readers]

With --readers, it measures only the reader of each kind of file, in this process.

The text is synthetic. Times are CPU seconds, which other programs disturb least.
"""

import argparse
import random
import resource
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from pagefault import Runtime
from pagefault.foundation.progress import ignore_progress
from pagefault.memory_tiers.archival.documents.chunking import chunks
from pagefault.memory_tiers.archival.documents.readers.formats import format_of
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.search.embedders import DEFAULT
from pagefault.memory_tiers.search.embedders.local import LocalEmbedder
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.testing import ScriptedModel

PARAGRAPH_BYTES = 600
PARAGRAPHS_IN_A_FILE = 20
LINES = {".csv": 3000, ".html": 2000, ".docx": 2000, ".xlsx": 2000, ".pdf": 200, ".mbox": 100}
TEMPLATES = {
    ".csv": "{},900\n",
    ".html": "<p>{}</p>\n",
    ".mbox": "From a Mon Jan 5 09:00:00 2026\nSubject: Rent\n\n{}\n\n",
}


class TimedEmbedder:
    """Timing it within the ingest compares the two on the same texts, under the same load."""

    name = "timed"

    def __init__(self) -> None:
        self._model = LocalEmbedder(DEFAULT.removeprefix("local/"), ignore_progress)
        self._model.embed(["Loading the model is not part of the measurement."])
        self.cpu = self.wall = 0.0

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        cpu, wall = time.process_time(), time.perf_counter()
        vectors = self._model.embed(texts)
        self.cpu += time.process_time() - cpu
        self.wall += time.perf_counter() - wall
        return vectors


def write_files(folder: Path, paragraphs: int, in_a_file: int) -> Path:
    choose, common = random.Random(0), sorted(STOP_WORDS)
    folder.mkdir()
    for start in range(0, paragraphs, in_a_file):
        with (folder / f"{start}.md").open("w", encoding="utf-8") as file:
            for number in range(start, start + in_a_file):
                words = choose.choices(common, k=90) + choose.sample(range(50_000), 30)
                choose.shuffle(words)
                text = " ".join(map(str, words))[:PARAGRAPH_BYTES]
                file.write(f"## Section {number}\n\n{text}\n\n")
    return folder


def ingest(paragraphs: int, in_a_file: int, embedder: TimedEmbedder | str) -> tuple[float, ...]:
    """CPU seconds, elapsed seconds, and the process's peak memory in MB (on Linux)."""
    with TemporaryDirectory() as scratch, Runtime(f"{scratch}/home", embedder=embedder) as rt:
        folder = write_files(Path(scratch, "files"), paragraphs, in_a_file)
        archival = rt.create_agent("reader", model=ScriptedModel()).archival
        cpu, wall = time.process_time(), time.perf_counter()
        report = archival.ingest(folder)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        assert sum(document.chunks for document in report.added) >= paragraphs
    return cpu, wall, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_a_new_process(paragraphs: int, in_a_file: int) -> tuple[float, ...]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(ingest, paragraphs, in_a_file, "none").result()


def write_sample(path: Path, count: int) -> Path:
    """With so many lines of text, or rows."""
    import docx
    import openpyxl
    from fpdf import FPDF

    lines = [f"Entry {number} of the ledger was paid in full in May." for number in range(count)]
    match path.suffix:
        case ".docx":
            document = docx.Document()
            end = document.add_paragraph()
            for line in lines:
                end.insert_paragraph_before(line)
            document.save(str(path))
        case ".xlsx":
            sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
            for row in enumerate(lines):
                sheet.append(row)
            book.save(path)
        case ".pdf":
            (pdf := FPDF()).set_font("helvetica")
            for number, line in enumerate(lines):
                if not number % 50:
                    pdf.add_page()
                pdf.text(10, 10 + number % 50 * 5, line)
            pdf.output(str(path))
        case suffix:
            path.write_text("".join(TEMPLATES[suffix].format(line) for line in lines))
    return path


def read(path: Path) -> tuple[float, float]:
    """CPU seconds once its library is loaded, and peak memory in MB."""
    reader = format_of(Source.at(path)).run
    list(reader(Source.at(path.with_stem("first"))))
    cpu = time.process_time()
    assert sum(1 for _ in chunks(reader(Source.at(path))))
    cpu = time.process_time() - cpu
    # ru_maxrss would count the parent's peak too.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return cpu, int(peak) / 1024


def readers() -> None:
    with TemporaryDirectory() as scratch:
        for suffix, count in LINES.items():
            write_sample(Path(scratch, f"first{suffix}"), 10)
            results = []
            for size in (count, count * 10):
                path = write_sample(Path(scratch, f"{size}{suffix}"), size)
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    results.append(pool.submit(read, path).result())
            (cpu, peak), (cpu_10, peak_10) = results
            print(
                f"{suffix}, {count:,} lines and ten times that: {cpu:.2f} s to {cpu_10:.2f} s "
                f"({cpu_10 / cpu:.1f}x), peak memory {peak:.0f} MB to {peak_10:.0f} MB"
            )


def beside_the_embedder(chunks: int, in_a_file: int) -> str:
    embedder = TimedEmbedder()
    cpu, wall, _ = ingest(chunks, in_a_file, embedder)
    return (
        f"{chunks:,} chunks, {in_a_file} in a file: {embedder.cpu / cpu:.0%} of the embedder's own "
        f"speed by CPU time, {embedder.wall / wall:.0%} by elapsed time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=1000, help="to embed")
    parser.add_argument("--megabytes", type=float, default=4, help="of the smaller input")
    parser.add_argument("--readers", action="store_true")
    options = parser.parse_args()
    if options.readers:
        readers()
        return

    # With no embedder, whose steady cost would hide any growth in ours.
    small = int(options.megabytes * 1e6 / PARAGRAPH_BYTES)
    for shape, in_a_file in (("one file", None), ("many files", PARAGRAPHS_IN_A_FILE)):
        (cpu, _, peak), (cpu_10, _, peak_10) = (
            in_a_new_process(size, in_a_file or size) for size in (small, small * 10)
        )
        print(
            f"{shape}, ten times the input: {cpu:.1f} s to {cpu_10:.1f} s ({cpu_10 / cpu:.1f}x), "
            f"peak memory {peak:.0f} MB to {peak_10:.0f} MB"
        )

    for in_a_file in (PARAGRAPHS_IN_A_FILE, 1):
        print(beside_the_embedder(options.chunks, in_a_file))


if __name__ == "__main__":
    main()
