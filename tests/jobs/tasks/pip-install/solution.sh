set -e
sed -i 's/^dependencies = .*/dependencies = ["tinycss2>=1.3"]/' pyproject.toml
pip install -e .
pip check
