#!/usr/bin/env bash
# Puts the servers that the tests start into build/, unless they are on PATH.
set -euo pipefail

install_jars() {
  [ ! -d "build/$1" ] || return 0
  echo "Installing scripts/$1.xml with Maven into build/$1"
  mvn --quiet --batch-mode --file "scripts/$1.xml" -DoutputDirectory="$PWD/build/$1.partial" "${@:2}" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
  mv "build/$1.partial" "build/$1"
}

install_jars kafka
install_jars spark-kafka -Dspark.version="$(.venv/bin/python -c \
  'import importlib.metadata as m; print(m.version("pyspark"))')"

if [ ! -d build/azurite ] && command -v npm >/dev/null; then
  echo "Installing Azure's emulator with npm into build/azurite"
  npm install --silent --ignore-scripts --prefix build/azurite.partial azurite@3.37.0
  mv build/azurite.partial build/azurite
fi

if [ ! -x build/gcs/fake-gcs-server ] && command -v go >/dev/null; then
  echo "Installing an emulator of Google Cloud Storage with Go into build/gcs"
  GOBIN="$PWD/build/gcs" go install github.com/fsouza/fake-gcs-server@v1.56.1
fi

missing=()
for service in weed:seaweedfs consul:consul; do
  program=${service%:*}
  command -v "$program" >/dev/null || [ -x "build/services/bin/$program" ] || missing+=("${service#*:}")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v micromamba >/dev/null; then
  echo "Some tests need ${missing[*]}: put that, or micromamba, on PATH."
  exit 0
fi
echo "Installing from conda-forge into build/services: ${missing[*]}"
action=create
[ ! -d build/services/conda-meta ] || action=install
micromamba "$action" --quiet --yes --prefix "$PWD/build/services" --channel conda-forge "${missing[@]}"
