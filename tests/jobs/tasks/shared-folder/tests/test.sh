. "$(dirname "$0")/checks.sh"
check mode prints 'root:drafts 3770' stat -c '%U:%G %a' /srv/drafts
check owner-kept prints 'writer:drafts 660' stat -c '%U:%G %a' /srv/drafts/outline.txt
check writer-writes su writer -c 'umask 002; mkdir /srv/drafts/part && echo one >/srv/drafts/one.txt'
check group-inherited prints $'drafts 2775\ndrafts 664' stat -c '%G %a' /srv/drafts/part /srv/drafts/one.txt
check editor-edits su editor -c 'echo two >>/srv/drafts/part/two.txt && cat /srv/drafts/outline.txt'
check editor-cannot-delete fails su editor -c 'rm /srv/drafts/one.txt'
check visitor-kept-out fails su visitor -c 'ls /srv/drafts'
