# Every target installs what it needs: Debian packages with apt-get, and the rest into .venv.
PYTHON ?= python3
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 5

BIN := .venv/bin
SOURCES := $(shell find CMakeLists.txt cmake src python examples -name __pycache__ -prune -o -print)
CXX_FILES := $(shell find src tests -name '*.cc' -o -name '*.h')
SANITIZED := $(addsuffix _test,base io expr events features sparse model cluster)
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python

# pip and CMake would name the compiler differently, and ccache would then build everything twice.
export CXX
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

.PHONY: setup demo check test test-long compile unit sanitize fuzz lint format bench wheel clean
.NOTPARALLEL:
.SECONDARY:

setup: .venv/tidemill.stamp

demo: setup .venv/demo.stamp
	rm -rf build/demo
	$(BIN)/tidemill init build/demo
	$(BIN)/python build/demo/demo.py

check: unit .venv/test.stamp
	$(BIN)/pytest -n $(JOBS) --dist loadfile -m "not slow and not long"

# The compiler gets the cores while the Python tests wait for a service. Its errors show afterwards.
test: unit build/fuzz/build.ninja .venv/test.stamp .venv/demo.stamp
	scripts/install-services.sh
	nice -n 19 cmake --build build/fuzz --target $(SANITIZED) fuzzers > /dev/null & \
	  $(MAKE) wheel && $(BIN)/pytest -n $(JOBS) --dist loadfile -m "not long"; \
	  status=$$?; wait; exit $$status
	$(MAKE) sanitize fuzz

# Those that wait for a real scheduler, start a cluster, or repeat a test at a larger size.
test-long: setup .venv/tools.stamp .venv/test.stamp .venv/demo.stamp build/airflow/stamp
	scripts/install-services.sh
	$(BIN)/pytest -m long

compile: build/tests/build.ninja
	cmake --build build/tests

unit: setup compile
	ctest --test-dir build/tests --output-on-failure -j $(JOBS)

# One build serves the sanitized tests and the fuzzers, in which the server's parser is checked.
# Learners share table rows without locks on purpose, so the thread sanitizer leaves out `model`.
# Sanitizers of this age cannot start under a newer kernel's address randomisation.
sanitize: build/fuzz/build.ninja
	cmake --build build/fuzz --target $(SANITIZED)
	setarch -R ctest --test-dir build/fuzz --output-on-failure -j $(JOBS) -E 'registry|serve|fuzzer'
	$(CONFIGURE) -B build/tsan -DTIDEMILL_TESTS=ON -DTIDEMILL_SANITIZE=thread
	cmake --build build/tsan --target base_test sparse_test
	setarch -R ctest --test-dir build/tsan --output-on-failure -j $(JOBS) -R 'base|sparse'

fuzz: build/fuzz/build.ninja
	cmake -B build/fuzz -S . --log-level=WARNING -DFUZZ_SECONDS=$(FUZZ_SECONDS)
	cmake --build build/fuzz --target fuzzers
	setarch -R ctest --test-dir build/fuzz --output-on-failure -j $(JOBS) -R fuzzer

lint: .venv/lint.stamp .venv/tools.stamp
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python scripts/check_names.py
	$(CONFIGURE) -B build/lint -DTIDEMILL_FRONTS=ON -DTIDEMILL_TESTS=ON -DTIDEMILL_FUZZ=ON \
	  -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
	@grep -oP '"file": "\K[^"]+' build/lint/compile_commands.json | grep -v nanobind | \
	  xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy -p build/lint --quiet

format: .venv/lint.stamp
	$(BIN)/ruff check --quiet --select I --fix .
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(CXX_FILES)

bench: setup .venv/tools.stamp .venv/bench.stamp build/torchrec/stamp build/siuba/stamp build/feast/stamp
	scripts/install-packages.sh scripts/bench-packages.txt
	scripts/install-services.sh
	$(BIN)/python -m bench $(SUITES)

# The libraries of Arrow and OpenVINO come with their own wheels, so they stay out of ours.
wheel: .venv/build.stamp .venv/wheel.stamp
	rm -rf build/unrepaired dist
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation -Cbuild-dir=build/wheel -w build/unrepaired .
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair -w dist \
	  --exclude 'libarrow*' --exclude 'libparquet*' --exclude 'libopenvino*' build/unrepaired/*.whl

clean:
	rm -rf .venv build dist

.venv/pyvenv.cfg: scripts/build-packages.txt
	scripts/install-packages.sh $<
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

# A dependency group of pyproject.toml.
.venv/%.stamp: .venv/pyvenv.cfg pyproject.toml
	@echo "Installing the '$*' group of pyproject.toml into .venv"
	$(BIN)/pip install --quiet --group $*
	touch $@

.venv/tools.stamp: .venv/build.stamp scripts/test-packages.txt
	scripts/install-packages.sh scripts/test-packages.txt
	touch $@

.venv/tidemill.stamp: .venv/build.stamp $(SOURCES)
	@echo "Building Tidemill into .venv; the first time can take a quarter of an hour"
	$(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/dev -Cinstall.strip=false -e .
	touch $@

build/tests/build.ninja: .venv/tools.stamp
	$(CONFIGURE) -B build/tests -DCMAKE_BUILD_TYPE=Release -DTIDEMILL_TESTS=ON

build/fuzz/build.ninja: .venv/tools.stamp
	$(CONFIGURE) -B build/fuzz -DCMAKE_CXX_COMPILER=clang++ -DTIDEMILL_TESTS=ON -DTIDEMILL_FUZZ=ON \
	  -DTIDEMILL_SANITIZE=fuzzer-no-link,address,undefined

# TorchRec asks for the CUDA build of FBGEMM, so it is installed without its dependencies.
build/torchrec/stamp: .venv/pyvenv.cfg
	@echo "Installing TorchRec and the PyTorch that it needs into build/torchrec"
	$(PYTHON) -m venv build/torchrec
	$(BIN)/pip --python build/torchrec install --quiet --group torchrec
	$(BIN)/pip --python build/torchrec install --quiet --no-deps torchrec==1.9.2
	touch $@

build/siuba/stamp: .venv/pyvenv.cfg
	@echo "Installing siuba and the older pandas that it needs into build/siuba"
	$(PYTHON) -m venv build/siuba
	$(BIN)/pip --python build/siuba install --quiet --group siuba
	touch $@

build/feast/stamp: .venv/pyvenv.cfg
	@echo "Installing Feast, which pins many packages, into build/feast"
	$(PYTHON) -m venv build/feast
	$(BIN)/pip --python build/feast install --quiet --group feast
	touch $@

build/airflow/stamp: .venv/pyvenv.cfg
	@echo "Installing Airflow, which pins many packages, into build/airflow"
	$(PYTHON) -m venv build/airflow
	$(BIN)/pip --python build/airflow install --quiet --group airflow
	touch $@
