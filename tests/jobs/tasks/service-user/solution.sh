set -e
service status stop
sed -i 's/^RUN_AS=.*/RUN_AS=www-data/; s/^PORT=.*/PORT=80/' /etc/default/status
service status start
