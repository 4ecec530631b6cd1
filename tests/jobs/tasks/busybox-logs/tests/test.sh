. "$(dirname "$0")/checks.sh"
check counts prints "$(printf '/cart 1\n/pay 2')" cat errors.txt
check checksum sha256sum -c logs.sha256
check archived prints 2 sh -c 'tar -tzf logs.tar.gz | grep -c access'
check emptied prints '' ls logs
