"""`python -m stockade_cli` is the `stockade` command."""

from stockade_cli.main import main

main()
