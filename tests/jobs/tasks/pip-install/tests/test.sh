pip install -q pytest==8.3.5
mkdir -p /logs/verifier
pytest -rA "$(dirname "$0")/test_outputs.py"
status=$?
echo $((status == 0)) >/logs/verifier/reward.txt
exit $status
