#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a wheel and from a git URL, and runs the demo from each
# in a folder that has its own `models` and `processors` packages. usage: install_trial.sh [PYTHON]
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${1:-python3}" -m venv venv
git clone --quiet "$checkout" source
venv/bin/pip wheel --quiet --no-deps ./source
rm -rf source
for package in models processors; do
  mkdir $package
  echo 'raise SystemExit("demitasse imported the analyst'"'"'s own package")' > $package/__init__.py
done
for origin in ./demitasse-*.whl "git+file://$checkout"; do
  venv/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$origin"
  time PYTHONPATH=$work venv/bin/demitasse demo --out demo | tail -n 1
  venv/bin/pip uninstall --quiet --yes demitasse
  rm -r demo
done
