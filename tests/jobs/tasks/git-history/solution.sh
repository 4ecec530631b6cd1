set -euo pipefail
lost=$(git log -g --format='%H %gs' | awk '/commit: Add about/ { print $1 }')
git cherry-pick "$lost"
FILTER_BRANCH_SQUELCH_WARNING=1 git filter-branch --index-filter 'git rm -q --cached --ignore-unmatch credentials.txt'
git for-each-ref --format='delete %(refname)' refs/original | git update-ref --stdin
git reflog expire --expire=now --all
git gc -q --prune=now
