"""Each module here is found by `main`, and adds its commands as it is imported.

    @app.command(rich_help_panel=MEMORY)                      # pagefault NAME
    jobs = group("jobs", "...", panel=WORK, default="list")   # pagefault jobs NAME
    @slash("/name", "ARGUMENT")                               # in a chat

So that `--help` is quick, a module imports the runtime only inside its functions.
"""
