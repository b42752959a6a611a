#!/usr/bin/env bash
# Checks that rkmflow runs outside the checkout when it is installed from a wheel and from a git URL.
# Each goes in a new environment that borrows only the dependencies of the `python` on PATH.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

git clone --quiet "$root" source
python -m pip wheel --quiet --no-deps --wheel-dir wheels ./source
test -e wheels/rkmflow-*-py3-none-any.whl
for origin in wheels/*.whl "git+file://$root"; do
  rm -rf env
  python -m venv --without-pip env
  python -m pip --python env/bin/python install --quiet --no-deps "$origin"
  site=$(env/bin/python -c "$packages")
  python -c "$packages" > "$site/dependencies.pth"
  test ! -e "$site/conf"
  test ! -e "$site/plugins"
  env/bin/python -c "import rkmflow; assert rkmflow.__file__.startswith('$site')"
  env/bin/rkmflow hydra.run.dir=run | grep accuracy
  env/bin/python -m rkmflow task=predict model_path=run/model.rkm | grep accuracy
  rm -rf run
done

# An editable install, run from the parent of a clone that has the package's name.
mv source rkmflow
python -m pip --python env/bin/python install --quiet --no-deps --editable rkmflow
env/bin/python -m rkmflow task=list | grep "tmvrkm  from"
