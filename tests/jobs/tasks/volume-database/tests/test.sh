. "$(dirname "$0")/checks.sh"
ask() { python3 -c 'import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())' "$@"; }
check rows-kept prints 3 ask "$DATABASE" 'select count(*) from orders'
check cents prints 120439 ask "$DATABASE" 'select sum(cents) from orders'
check journal prints wal ask "$DATABASE" 'pragma journal_mode'
check backup prints 'tea $4.10' ask "$DATABASE.bak" 'select * from orders'
check totals prints $'pot,120000\ntea,439' cat totals.csv
