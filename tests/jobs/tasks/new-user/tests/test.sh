. "$(dirname "$0")/checks.sh"
check first-free-uid prints 1000 id -u deploy
check groups prints 'deploy releases' id -Gn deploy
check password grep -q '^deploy:\$' /etc/shadow
check key-folder prints 'deploy 700' stat -c '%U %a' /home/deploy/.ssh
check login-path prints /app/bin/release su - deploy -c 'command -v release'
check released prints 'released by deploy from /home/deploy' cat out/release.txt
check runuser prints deploy runuser -u deploy -- whoami
check cannot-read-shadow fails su deploy -c 'cat /etc/shadow'
