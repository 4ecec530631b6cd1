import sys

import tinycss2


def main():
    for declaration in tinycss2.parse_blocks_contents(sys.stdin.read(), skip_whitespace=True):
        for token in declaration.value:
            if token.type == "hash":
                print(declaration.name, token.value)
