set -e
groupadd releases
useradd --create-home --shell /bin/bash --groups releases deploy
echo 'deploy:only-for-this-test' | chpasswd
install -d -o deploy -g deploy -m 700 ~deploy/.ssh
echo 'PATH=$PATH:/app/bin' >>~deploy/.profile
mkdir out && chown deploy:releases out
su - deploy -c release
