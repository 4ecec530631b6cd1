set -e
groupadd drafts
usermod -aG drafts writer
gpasswd -a editor drafts
cp -p outline.txt /srv/drafts/
chgrp -R drafts /srv/drafts
chmod 3770 /srv/drafts
chmod g+rw /srv/drafts/outline.txt
