#!/usr/bin/env bash
# Set up .venv with all that the tests need, and run them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet uv
.venv/bin/uv pip install --quiet --python .venv --compile-bytecode --editable '.[test]'

# Exports are checked in real TensorFlow.js, under Node and in Chromium. Without them those tests skip.
missing=()
command -v npm >/dev/null || missing+=(nodejs npm)
command -v chromium >/dev/null || missing+=(chromium)
if [ ${#missing[@]} -gt 0 ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "${missing[@]}" >/dev/null
fi

exec .venv/bin/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
