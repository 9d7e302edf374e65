"""Hybrid search over items, by keyword and by vector. `index.SearchIndex` is the way in.

Writing:    entries -> keywords, in the item's transaction; then indexer -> embedders -> vectors
Searching:  searcher -> query -> candidates -> features -> ranking; then changes, on demand
Text:       terms, passages and questions, with the word lists in english

SQL holds everything. `watermarks` says how far a scope's vectors have come, and `neighbours` finds
the nearest: in a cache of them, or for a large scope in the disposable copy that `chroma` keeps.
"""
