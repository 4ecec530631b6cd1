git config --global user.name Builder
git config --global user.email builder@example.test
git init -q -b main
commit() {
    echo "$2" >"$1"
    git add -A
    git commit -qm "Add $1"
}
commit readme.txt 'A site.'
echo 'password=made-up-for-this-task' >credentials.txt
commit deploy.txt 'Deploy on Fridays.'
git rm -q credentials.txt
commit index.txt 'Welcome.'
commit about.txt 'About us.'
git reset -q --hard HEAD~
commit contact.txt 'Write to us.'
