. "$(dirname "$0")/checks.sh"
for host in localhost 127.0.0.1 0.0.0.0; do
    check "curl-$host" prints 'first note' curl -fsS "http://$host:8080/notes.txt"
done
check curl-own-name prints 'first note' curl -fsS "http://$(hostname):8080/notes.txt"
check urllib python3 -c 'import urllib.request as web; web.urlopen("http://localhost:8080/notes.txt")'
check logged grep -q 'GET /notes.txt' server.log
check stops kill "$(cat server.pid)"
