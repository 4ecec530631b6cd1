set -e
cp notes.txt public/
nohup python3 -m http.server 8080 --directory public >server.log 2>&1 &
echo $! >server.pid
curl -fs --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8080/notes.txt
