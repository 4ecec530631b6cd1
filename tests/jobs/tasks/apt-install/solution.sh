set -euo pipefail
apt-get update
apt-get install -y --no-install-recommends tally
rm -rf /var/lib/apt/lists/*
sed -i 's/^TOP=.*/TOP=2/' /etc/tally.conf
