"""Links between the passages of documents, made with no model.

`mentions` reads what a passage names and what it goes by, `table` keeps that in SQL, and `walk`
follows it from a search's best matches. Two passages are linked if they have a key in common, so no
pair is ever stored and the order of ingesting does not matter.
"""
