. "$(dirname "$0")/checks.sh"
holds() { git cat-file --batch-all-objects --batch | grep -aq "$1"; }
check recovered prints 'About us.' git show main:about.txt
check other-commits-kept prints 5 git rev-list --count main
check objects-are-readable holds Fridays
check secret-gone fails holds password=
check committer-from-the-images-home prints Builder git log -1 --format=%cn
check clean prints '' git status --porcelain
check sound git fsck --strict
