"""Builds chat exports in the shapes that ChatGPT and Claude send."""

import json
import zipfile

MAY_8_2023 = 1683554400


def chatgpt_message(role, text, at=None, **fields):
    content = {"content_type": "text", "parts": [text]}
    return {"author": {"role": role}, "content": content, "create_time": at, **fields}


def chatgpt_chat(title, *messages, at=MAY_8_2023):
    """One branch under an empty root. Its nodes are named `title`-0, `title`-1 and so on."""
    mapping, parent = {"root": {"parent": None, "message": None}}, "root"
    for number, message in enumerate(messages):
        mapping[f"{title}-{number}"] = {"parent": parent, "message": message}
        parent = f"{title}-{number}"
    return {"title": title, "create_time": at, "mapping": mapping, "current_node": parent}


def claude_message(uuid, sender, text, at="2024-02-01T10:00:00.000000Z", **fields):
    content = [{"type": "text", "text": text}]
    return {
        "uuid": uuid,
        "sender": sender,
        "text": text,
        "content": content,
        "created_at": at,
        **fields,
    }


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return path
