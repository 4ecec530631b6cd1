set -e
{ cat logs/*.log; zcat logs/*.gz; } | awk '$2 >= 500 { n[$1]++ } END { for (p in n) print p, n[p] }' | sort >errors.txt
tar -czf logs.tar.gz logs
sha256sum logs.tar.gz >logs.sha256
find logs -type f -exec rm {} +
