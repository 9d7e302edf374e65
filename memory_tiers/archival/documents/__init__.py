"""Files in archival memory: reading them, cutting them into chunks and storing those."""
