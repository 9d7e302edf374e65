"""The commands, grouped by what a user does. `app.assembled` finds every module here.

    commands = Commands()                                   # once in each module
    @commands.command()                                     # pagefault NAME
    jobs = commands.group("jobs", "...", default="list")    # pagefault jobs NAME
    @slash("/name", "ARGUMENT")                             # in a chat

So that `--help` is quick, a module imports the runtime only inside its functions.
"""
