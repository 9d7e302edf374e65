"""Shorthand for tests of the memory layer."""


def keep(memory, text, user_id="sam", **options):
    return memory.add(text, user_id=user_id, infer=False, **options)["results"][0]["id"]


def texts(answer):
    return [each["memory"] for each in answer["results"]]


def listed(memory, **filters):
    return texts(memory.get_all(filters=filters, top_k=1000))


def changes(memory, id):
    return [(c["event"], c["old_memory"], c["new_memory"]) for c in memory.history(id)]
