"""Stated limits. Each is set well above real use, and input past it is refused."""

from pagefault.foundation.errors import LimitError

MB = 1_000_000

MESSAGE_BYTES = 10 * MB
IMAGE_BYTES = 20 * MB
IMAGES_IN_A_MESSAGE = 20
NAME_CHARS = 200
PERSON_CHARS = 500
"""The id by which a program names one of its users."""
TURN_METADATA_CHARS = 64_000
SCHEMA_CHARS = 100_000
"""Of a typed output, as JSON."""
SCHEMA_DEPTH = 64
SCHEMA_PATTERN_SECONDS = 2
"""For all the patterns that one answer is checked against."""
ERASED_CHARS = 5_000

JOB_NAME_CHARS = 100
JOB_PROMPT_CHARS = 50_000
REMINDERS = 20
"""Those that an agent has set for itself and that are still to run."""
REMINDERS_A_DAY = 50
REMINDER_INTERVAL_MINUTES = 15
EVENT_BYTES = 5 * MB
WAITING_EVENTS = 1_000
EVENTS_IN_A_RUN = 50
WATCHED_FILES = 50_000
WATCHED_RUNS = {1: 30, 24: 200}
"""By hours, how often a folder may set a job off. Two jobs could do that to each other for ever."""

TOOL_RESULT_BYTES = 10 * MB
TOOL_FILE_BYTES = 10 * MB
LISTED_FILES = 100_000
SEARCH_SECONDS = 20
COMMAND_BYTES = 100_000
COMMAND_SECONDS = 1_800
COMMAND_MEMORY_BYTES = 4_000 * MB
"""Like the next two, for a command and all its children together."""
COMMAND_PROCESSES = 256
COMMAND_THREADS = 8_192
COMMAND_OUTPUT_BYTES = 5 * MB
COMMAND_SCRATCH_BYTES = 1_000 * MB
"""In each of the sandbox's /tmp, /dev/shm and home folder."""
SANDBOX_FILES = 2_000_000
"""In the granted folders, which are checked for secrets before each command."""
SANDBOX_MOUNTS = 2_000
FETCH_BYTES = 10 * MB
FETCH_SECONDS = 30
FETCH_REDIRECTS = 10
LINK_CHARS = 1_000
"""A longer link is left out of a page or of search results."""
WEB_QUERY_CHARS = 500
MCP_TOOLS = 1_000
MCP_DESCRIPTION_CHARS = 4_000
MCP_SCHEMA_CHARS = 12_000
"""Of one tool. Every request carries both, so what is longer is shortened."""
TEAM_MESSAGES = 20
"""Between agents, counting all that follow from one message of the user or one run of a job."""
TEAM_WAIT_SECONDS = 600
TASKS = 10
"""Delegated, counting all that follow from one turn of the user's or one run of a job."""
TASK_DEPTH = 2
"""A task may delegate, and its tasks may not."""
DEFINITION_BYTES = 1 * MB

SKILL_BYTES = 1 * MB
SKILL_FRONT_CHARS = 20_000
YAML_DEPTH = 20
YAML_ALIASES = 10
SKILL_FILES = 2_000
SKILL_FILES_BYTES = 20 * MB
SKILL_FOLDERS = 5_000
"""Those that are searched for skills, below one that the user named."""

ATTACHMENT_BYTES = 25 * MB
"""A file that comes through a channel."""
MAIL_BYTES = 40 * MB
"""A whole mail, in which encoding makes files a third larger."""
MAIL_HEADER_BYTES = 16_000
"""One header that is parsed, such as To, or several that cost as much to parse."""
MAIL_PARTS = 5_000
WAITING_TO_PAIR = 10

DOCUMENT_BYTES = 200 * MB
UNPACKED_DOCUMENT_BYTES = 500 * MB
RECORDING_HOURS = 24
READER_SECONDS = 120
"""For one page, or for a whole document of a kind that is converted at once."""
READER_MEMORY_BYTES = 3_000 * MB
ATTACHMENT_DEPTH = 10
EXPORT_BYTES = 4_000 * MB
"""The chats of an export, unpacked. Its pictures and recordings are never read."""
AGENT_FILE_BYTES = 1_000 * MB
"""It is held in memory, and stored in one transaction."""
NOTES_BYTES = 10 * MB
"""One file of notes or jobs in another program's folder."""
TRANSCRIPT_BYTES = 500 * MB
"""One session in such a folder, unpacked."""
JSON_DEPTH = 200
HTML_DEPTH = 2_000
FOLDER_DEPTH = 100

BODY_BYTES = 32 * MB
"""A request to the server."""
QUEUED_TURNS = 100
"""In one conversation, past which the server accepts no more."""
QUEUED_CONVERSATIONS = 2_000
QUEUED_CONVERSATIONS_OF_AGENT = 1_000
"""So that one agent cannot have the messages of all others refused."""
FRONT_END_TASKS = 64
"""Requests for titles and the like that are being answered at once."""
CHAT_MESSAGES = 10_000
"""In the history that one request resends."""
SOURCE_TOOL_CHARS = 200_000
PAGE_ITEMS = 1_000
MARKDOWN_CHARACTERS = 500_000
"""Parsed for the inspector at one time. Past it, messages are shown as they were written."""


def check_size(what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise LimitError(
            f"{what} is {size:,} bytes, over the limit of {limit // MB:,} MB. {remedy}"
        )


NOTICE_ADDRESSES = 20
NOTICE_CHARS = 30_000
NOTICE_PARTS = 5
"""A notice is cut to about so many of its service's messages, each of which may ring or cost."""
