"""Erasure: takes a text, or items and all that came of them, out of every place in the store.

Start at `eraser.py`. Its steps share a `Plan`, and run in one transaction in this order:

    items      what the request names, what answered it and what was derived from it
    blocks     core memory, with every revision
    records    turns, approvals, jobs, settings, and every other column of free text
    prompts    past and present prompts, and summaries
    hashes     whatever could confirm a guess at the text

Then `traces.py` clears the indexes and the store's file, once for all erasures that have come.

The steps decide what goes. A write that has a rule, such as a new revision or a cancelled turn, is
made by the table's owner. A plain turn imports only `journal.py` and `report.py`.
"""
