set -e
sudo apt-get update -qq && sudo DEBIAN_FRONTEND=noninteractive apt-get install -y tally
echo 'TOP=3' | sudo tee /etc/tally.conf >/dev/null
sudo -u tally sh -c 'tally /app/minutes.txt >/var/spool/tally/minutes'
