"""A tour of Stockade that checks what it shows. Run it with `make demo` or `python -m demo`."""
