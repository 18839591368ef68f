"""Time the indexing of MS-Celeb-1M's TSV, and the reopening of its cached index."""

import base64
import os
import tempfile
from functools import partial
from pathlib import Path

import fgf
from benchmarks.common import measure_time, print_comparison, run_python

IMAGE_BYTES = 8000  # In base64, this gives the real file's line length of about 10.7 kB.
IMAGES_PER_IDENTITY = 85
REOPEN_SCRIPT = """
import sys, time
from benchmarks.common import get_peak_memory_gigabytes
from fgf import open_faces
start = time.perf_counter()
faces = open_faces(sys.argv[1], workspace=sys.argv[2])
seconds = time.perf_counter() - start
assert faces.labels.max() == 99_999 and faces.store.line_offsets.sum() and faces.identities[5] == "Person 5"
megabytes = 1000 * get_peak_memory_gigabytes()
print(f"| Reopening {len(faces):,} images, with a peak of {megabytes:.0f} MB | {seconds:.2f} s | | | |")
"""


def write_tsv(file, identity_count, image_bytes=IMAGE_BYTES):
    """Write a TSV with random bytes as its images, and return `file`."""
    with file.open("wb") as stream:
        for identity in range(identity_count):
            # The first lines must be long, because that distinguishes this format from a manifest.
            image = base64.b64encode(os.urandom(image_bytes if identity else IMAGE_BYTES))
            line = b"m.0%x\t0\thttp://a\thttp://b\tFaceId-0\tAAAA\t%s\n" % (identity, image)
            stream.write(line * IMAGES_PER_IDENTITY)
        stream.flush()
        os.fsync(stream.fileno())
    return file


def read_sequentially(file):
    """Read and discard `file`, which also loads it into the page cache."""
    buffer = bytearray(2**20)
    with file.open("rb", buffering=0) as stream:
        while stream.readinto(buffer):
            pass


def drop_from_page_cache(file):
    """Make the next read of `file` come from the disk."""
    with file.open("rb") as stream:
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def benchmark_indexing(directory):
    """Compare indexing with a sequential read, on lines of the real length."""
    open_faces = fgf.open_faces  # Imports the module outside the timed call.
    file = write_tsv(directory / "real_size.tsv", 4000)
    for state, prepare_cache in {"from disk": drop_from_page_cache, "from the page cache": read_sequentially}.items():
        prepare_cache(file)
        index_seconds, _ = measure_time(partial(open_faces, file, workspace=directory / state), 1)
        prepare_cache(file)
        read_seconds, _ = measure_time(partial(read_sequentially, file), 1)
        print_comparison(f"Indexing a 3.6 GB TSV {state}", index_seconds, "a plain read", read_seconds)
    file.unlink()


def benchmark_reopening(directory):
    """Time a new process that opens a cached index with the real number of images."""
    identity_count = 100_000
    file = write_tsv(directory / "real_count.tsv", identity_count, image_bytes=3)
    name_lines = (f'm.0{identity:x}\t"Person {identity}"@en\n' for identity in range(identity_count))
    (directory / "Top1M_MidList.Name.tsv").write_text("".join(name_lines))
    fgf.open_faces(file, workspace=directory)
    print(run_python("-c", REOPEN_SCRIPT, file, directory), end="")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_indexing(Path(temporary_directory))
        benchmark_reopening(Path(temporary_directory))
