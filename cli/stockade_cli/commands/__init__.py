"""One module for each subcommand. Each exports `command`."""
