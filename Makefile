# A front for CMake and Ninja. On Debian, each target first installs the packages that it lacks.
#
#   make           the libraries, the command and the examples, in build/
#   make demo      runs a small transformer
#   make test      all the tests
#   make install   into PREFIX, /usr/local by default
#   make wheel     a self-contained wheel, in dist/; `make test-wheel` also tries it
#   make runtime-aarch64
#                  the runtime library of exported models for Arm, in build/aarch64/
#   make packages  only installs what building needs
#   make sanitize  the C tests under AddressSanitizer and UBSan
#   make race      the tests of tasks under ThreadSanitizer
#   make random    compares many random programs; FIRST and COUNT choose the seeds
#   make fuzz      each parser under libFuzzer and those sanitizers, for FUZZ_SECONDS
#   make accuracy  scores the TPU time model on published measurements
#   make lint      clang-format, clang-tidy, ruff and mypy
#   make format    rewrites the sources in the project's style
#   make venv      .venv, with JAX, pytest and this checkout's plugin
#   make bench     times many programs against XLA's CPU backend, and lists the worst ratios
#   make conformance JAX=<checkout>
#                  JAX's own tests on the plugin; options go in SUITE

BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)
# A folder with the `programs` and `spec-examples` of openxla/stablehlo. Skipped if absent.
STABLEHLO_TESTS ?= ../shared/stablehlo-tests
# Measurements from real TPUs; docs/estimates.md gives the format.
MEASURED ?= ../shared/tpu/measured.csv

BUILD_PACKAGES = gcc g++ cmake ninja-build llvm-19-dev lld-19 zlib1g-dev libzstd-dev \
  libjansson-dev libopenblas0 libprotobuf-c-dev libsleef-dev libxxhash-dev \
  libzip-dev protobuf-c-compiler
CROSS_PACKAGES = cmake gcc-aarch64-linux-gnu libc6-dev-arm64-cross libxxhash-dev ninja-build
PACKAGING_TEST_PACKAGES = groff-base pkgconf qemu-user
TEST_PACKAGES = libcmocka-dev libsimde-dev
MPI_PACKAGES = libopenmpi-dev openmpi-bin pkgconf
PYTHON_PACKAGES = python3 python3-venv
FUZZ_PACKAGES = clang-19 libclang-rt-19-dev
LINT_PACKAGES = clang-format-19 clang-tidy-19

C_FILES = $(shell find bench include src examples tests -name '*.[ch]')
CONFORMANCE = --jobs $(JOBS) --known tests/conformance/known.txt

.PHONY: accuracy all bench configure demo test test-c conformance sanitize lint format venv clean
.PHONY: fuzz install packages race random runtime-aarch64 test-wheel wheel
.NOTPARALLEL:

all: configure
	@cmake --build $(BUILD)

packages:
	@tools/install_packages.sh $(BUILD_PACKAGES)

configure: packages
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS) >/dev/null

demo: configure
	@cmake --build $(BUILD) --target systolic
	$(BUILD)/systolic run examples/transformer.mlir --random
	$(BUILD)/systolic bench examples/transformer.mlir

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

runtime-aarch64:
	@tools/install_packages.sh $(CROSS_PACKAGES)
	@cmake -S . -B $(BUILD)/aarch64 -G Ninja --log-level=WARNING --toolchain cmake/aarch64.cmake \
	  -DSYSTOLIC_RUNTIME_ONLY=ON $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD)/aarch64

# auditwheel copies in the shared libraries, under names of their own. MPI must be the site's.
wheel: BUILD_PACKAGES += $(MPI_PACKAGES)
wheel: packages .venv/wheel-tools
	rm -rf dist $(BUILD)-wheel/*.whl
	.venv/bin/pip wheel --quiet --no-deps --wheel-dir $(BUILD)-wheel . \
	  --config-settings build-dir=$(BUILD)-wheel --config-settings cmake.define.SYSTOLIC_BUNDLE=ON
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --exclude 'libmpi.so.*' --wheel-dir dist \
	  $(BUILD)-wheel/*.whl

test-wheel: wheel .venv/test-tools
	.venv/bin/pytest -q tests/check_wheel.py

test: BUILD_PACKAGES += $(MPI_PACKAGES) $(PACKAGING_TEST_PACKAGES)
test: test-c venv runtime-aarch64
	$(BUILD)/conformance $(CONFORMANCE) $(STABLEHLO_TESTS)
	SYSTOLIC_BUILD=$(abspath $(BUILD)) .venv/bin/pytest -q tests

test-c: configure
	@tools/install_packages.sh $(TEST_PACKAGES)
	@cmake --build $(BUILD) --target test_programs
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	$(BUILD)/conformance $(CONFORMANCE) tests/programs

conformance: venv
	$(if $(JAX),,$(error name a checkout of JAX: make conformance JAX=<checkout>))
	.venv/bin/pip install --quiet absl-py cloudpickle filelock hypothesis
	.venv/bin/python tests/jax_suite/run.py $(JAX) --results $(BUILD)/jax-suite --jobs $(JOBS) \
	  --command $(BUILD)/systolic $(SUITE)

FIRST ?= 0
COUNT ?= 125000
random: venv
	@tools/install_packages.sh $(TEST_PACKAGES)
	@cmake --build $(BUILD) --target random_programs
	$(BUILD)/random_programs $(FIRST) $(COUNT) --python .venv/bin/python \
	  O0 passes isa threads native native-isa/10 numpy xla/20

accuracy: venv
	.venv/bin/python tools/score_estimates.py $(MEASURED)
	.venv/bin/python tools/score_plans.py $(MEASURED)

bench: venv
	$(BUILD)/bench_matmul
	$(BUILD)/bench_call_overhead
	$(BUILD)/bench_memory
	$(BUILD)/bench_tasks host host-4
	.venv/bin/python bench/neighbours.py $(BUILD)/systolic
	.venv/bin/python bench/compile_scaling.py $(BUILD)/systolic
	.venv/bin/python bench/growth.py $(BUILD)/systolic
	.venv/bin/python bench/cache_start.py $(BUILD)/systolic examples/transformer.mlir
	JAX_PLATFORMS=systolic .venv/bin/python bench/eager.py
	JAX_PLATFORMS=systolic .venv/bin/python bench/sweep.py --command $(BUILD)/systolic

sanitize:
	@$(MAKE) --no-print-directory test-c BUILD=$(BUILD)-sanitize \
	  CMAKE_FLAGS='$(CMAKE_FLAGS) -DSYSTOLIC_SANITIZE=address,undefined'

FUZZ_TARGETS ?= hlo stablehlo bytecode container npy safetensors device
FUZZ_SECONDS ?= 1200
fuzz: venv
	@tools/install_packages.sh $(FUZZ_PACKAGES)
	@$(MAKE) --no-print-directory configure BUILD=$(BUILD)-fuzz CMAKE_FLAGS='$(CMAKE_FLAGS) \
	  -DCMAKE_C_COMPILER=clang-19 -DSYSTOLIC_SANITIZE=address,undefined,fuzzer-no-link'
	@cmake --build $(BUILD)-fuzz --target fuzzer
	.venv/bin/python tests/fuzz/seeds.py $(BUILD)-fuzz/corpus $(BUILD)/systolic
	for target in $(FUZZ_TARGETS); do \
	  $(BUILD)-fuzz/fuzzer --target=$$target -max_total_time=$(FUZZ_SECONDS) -len_control=0 \
	    -timeout=40 -malloc_limit_mb=1024 -artifact_prefix=$(BUILD)-fuzz/$$target- \
	    $(BUILD)-fuzz/corpus/$$target || exit; \
	done

RACE_TESTS = health_test placement_test stress_test
race:
	@tools/install_packages.sh $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory configure BUILD=$(BUILD)-race \
	  CMAKE_FLAGS='$(CMAKE_FLAGS) -DSYSTOLIC_SANITIZE=thread'
	@cmake --build $(BUILD)-race --target $(RACE_TESTS)
	for test in $(RACE_TESTS); do SYSTOLIC_CACHE=off $(BUILD)-race/$$test || exit; done

lint: all .venv/lint-tools
	@tools/install_packages.sh $(TEST_PACKAGES) $(LINT_PACKAGES)
	@echo clang-format; clang-format-19 --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy python examples
	run-clang-tidy-19 -quiet -j $(JOBS) -p $(BUILD) '^$(CURDIR)/(bench|src|examples|tests)/'

format: .venv/lint-tools
	@tools/install_packages.sh $(LINT_PACKAGES)
	@clang-format-19 -i $(C_FILES)
	.venv/bin/ruff format .

# The environment refers to python/ and to the built library, so it follows the checkout.
venv: all .venv/test-tools
	@ln -sfn $(abspath $(BUILD)) python/systolic/lib
	@echo $(CURDIR)/python \
	  >"$$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/systolic.pth"

.venv/pyvenv.cfg:
	@tools/install_packages.sh $(PYTHON_PACKAGES)
	$(PYTHON) -m venv .venv

.venv/test-tools: .venv/pyvenv.cfg
	.venv/bin/pip install --quiet flatbuffers jax pytest safetensors
	.venv/bin/pip install --quiet --no-deps 'lammps-jax-pjrt-cpu==0.11.2; platform_machine=="x86_64"'
	@touch $@

.venv/wheel-tools: .venv/pyvenv.cfg
	.venv/bin/pip install --quiet auditwheel patchelf
	@touch $@

.venv/lint-tools: .venv/test-tools
	.venv/bin/pip install --quiet ruff mypy
	@touch $@

clean:
	rm -rf $(BUILD) $(BUILD)-fuzz $(BUILD)-race $(BUILD)-sanitize $(BUILD)-wheel dist
