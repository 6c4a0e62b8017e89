"""The `jetsym` command. Heavy libraries are imported only when a command runs, so that --help is fast."""
