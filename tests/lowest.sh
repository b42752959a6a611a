#!/usr/bin/env bash
# Runs the tests with every dependency at the lower bound that pyproject.toml gives it.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 - > "$work/lowest.txt" <<'PYTHON'
import pathlib, tomllib

for requirement in tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]:
    print(requirement.split(",")[0].replace(">=", "=="))
PYTHON
python3 -m venv "$work/env"
"$work/env/bin/pip" install --quiet --constraint "$work/lowest.txt" --editable ".[test]"
"$work/env/bin/pytest" "$@"
