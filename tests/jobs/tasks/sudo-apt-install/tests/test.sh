. "$(dirname "$0")/checks.sh"
check installed dpkg -s tally
check counts prints $'key 3\nlock 2\ndoor 1' cat /var/spool/tally/minutes
check owner prints tally stat -c %U /var/spool/tally/minutes
check private fails sudo -u nobody cat /var/spool/tally/minutes
