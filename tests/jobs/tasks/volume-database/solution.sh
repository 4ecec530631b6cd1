set -e
cp -a "$DATABASE" "$DATABASE.bak"
python3 - <<'EOF' >totals.csv
import os, sqlite3
from decimal import Decimal

with sqlite3.connect(os.environ["DATABASE"]) as database:
    database.execute("pragma journal_mode = wal")
    database.create_function("in_cents", 1, lambda text: int(Decimal(text.strip("$").replace(",", "")) * 100))
    database.execute("alter table orders add column cents integer")
    database.execute("update orders set cents = in_cents(price)")
    for row in database.execute("select item, sum(cents) from orders group by item order by item"):
        print(*row, sep=",")
EOF
