"""Readers that fail as native code does. The reading process imports them by name."""

import ctypes
import os
import time

from pagefault.memory_tiers.archival.documents.chunking import Segment


def crash(source):
    yield Segment("The first page.")
    ctypes.string_at(0)


def hang(source):
    yield Segment("The first page.")
    time.sleep(600)


def tell_process(source):
    print("Libraries print things.", flush=True)
    yield Segment(str(os.getpid()))
