. "$(dirname "$0")/checks.sh"
source ~/.bashrc
git config --global --add safe.directory /testbed
git apply "$(dirname "$0")/nested.patch"
check environment prints /opt/envs/testbed/bin/python command -v python
check importable-elsewhere env -C / python -c 'import spans'
for name in test_nested test_overlapping; do
    check $name python -m unittest test_spans.Merge.$name
done
git checkout -q HEAD test_spans.py
check only-the-source-changed prints spans.py git diff --name-only
