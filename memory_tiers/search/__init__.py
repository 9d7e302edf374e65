"""Hybrid search over items, by keyword and by vector. `index.SearchIndex` is the way in.

Writing:    entries -> keywords, in the item's transaction; then indexer -> embedders -> vectors
Searching:  searcher -> query -> candidates -> features -> ranking; then changes, on demand
Text:       terms, passages and questions, with the word lists in english

SQL holds everything. `watermarks` says how far a scope's vectors have come, and `chroma` keeps
disposable copies of those of large scopes.
"""
