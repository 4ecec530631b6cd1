"""`python -m stockade_infra.tools` installs Pulumi ahead of its first use."""

import sys

from stockade.errors import StockadeError
from stockade_infra.tools import ensure_tools

try:
    tools = ensure_tools(lambda notice: print(notice, file=sys.stderr))
except StockadeError as error:
    sys.exit(f"stockade: {error}")
print(f"Pulumi {tools.version} is ready ({tools.route} route): {tools.cli}")
