. "$(dirname "$0")/checks.sh"
check installed prints 'ii ii ' dpkg-query -Wf '${db:Status-Abbrev}' tally tally-words
check report prints $'gate 3\nwall 2' sh report.sh
check spool prints 'tally:adm 2750' stat -c '%U:%G %a' /var/spool/tally
check setgid-program prints 'root:tally 2755' stat -c '%U:%G %a' /usr/bin/tally
check script-ran-as-its-user prints tally cat /var/lib/tally/initialised
check nothing-half-installed prints '' dpkg --audit
