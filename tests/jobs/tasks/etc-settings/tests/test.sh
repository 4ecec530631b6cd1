. "$(dirname "$0")/checks.sh"
check client-connects prints '127.0.0.1 7411' python3 client.py
check localhost-remains getent hosts localhost
check own-name-resolves getent hosts "$(hostname)"
check zone prints +0900 date +%z
check zone-recorded prints Asia/Tokyo cat /etc/timezone
check login-variable prints test bash -lc 'echo $LEDGER_STAGE'
