. "$(dirname "$0")/checks.sh"
check entrypoint-ran timeout 90 sh -c 'until [ -e /run/booted ]; do sleep 0.1; done'
check new-port prints 'served by www-data' curl -fsS http://localhost/
check old-port-closed fails curl -fsS http://localhost:8000/
check one-server prints 1 pgrep -cf /app/server.py
check root-restarts-it sh -c 'service status stop && ! pgrep -u www-data && service status start'
