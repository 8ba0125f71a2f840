# The front door; CMake does the building.
#   PYTHON=...       an interpreter that has the packages in requirements/, in place of .venv
#   ARGS=...         passed on to pytest, or to the benchmark
#   FILES=...        the only files to lint or format
#   VENV=...         another folder for .venv
#   LOG=..., STAGES=...  where gpu-check writes its log, and the only stages that it runs
#   CMAKE_FLAGS=...  passed on to CMake

BUILD ?= build/release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
FILES ?= $(wildcard $(shell git ls-files --cached --others --exclude-standard))
c_files = $(filter %.c %.h %.cpp %.cu %.cuh,$(FILES))
python_files = $(filter %.py %.pyi,$(FILES))

VENV ?= .venv
ifndef PYTHON
PYTHON := $(VENV)/bin/python
needs = $(VENV)/$(1).installed
endif
python_path = $(shell $(PYTHON) -c 'import sys; print(sys.executable)')
tool = $(dir $(python_path))$(1)
generator = $(if $(wildcard $(1)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))
configure = cmake -S . -B $(1) $(call generator,$(1)) --log-level=WARNING $(CMAKE_FLAGS) $(2) >/dev/null
compile = cmake --build $(1) -j $(JOBS) $(if $(2),--target $(2))
with_python = -DEXINT_PYTHON=ON -DPython_EXECUTABLE=$(python_path)
MAKEFLAGS += --no-print-directory

.PHONY: all cuda gpu-check gpu-count test-gpu-model demo python test test-emulated test-frameworks lint format sanitize bench bench-operators bench-training clean
.PHONY: wheel test-wheel test-windows check-macos
.PHONY: fuzz test-clang test-install surface record-surface coverage test-full bench-quantizer bench-scaling bench-sweep

all:
	$(call configure,$(BUILD))
	$(call compile,$(BUILD))

demo:
	$(call configure,$(BUILD))
	$(call compile,$(BUILD),exint_cli)
	$(BUILD)/exint inspect examples/digits/model.onnx
	$(BUILD)/exint run examples/digits/model.onnx examples/digits/seven.pgm --top 3 --labels examples/digits/labels.txt

python: $(call needs,test)
	$(call configure,$(BUILD),$(with_python))
	$(call compile,$(BUILD),exint_python)

test: $(call needs,test)
	$(call configure,$(BUILD),$(with_python) -DEXINT_TESTS=ON)
	$(call compile,$(BUILD))
	cd $(BUILD) && ctest --output-on-failure -j $(JOBS)
	EXINT_CLI=$(BUILD)/exint $(PYTHON) -m pytest $(ARGS)

# The kernels that this CPU lacks: the other architecture's under qemu, and VNNI and AMX on models.
host = $(shell uname -m)
other = $(if $(filter aarch64,$(host)),x86_64,aarch64)
cross = --no-warn-unused-cli -DCMAKE_TOOLCHAIN_FILE=cmake/cross.cmake -DEXINT_CROSS=$(other)
emulated_targets = exint_cli check_kernels $(if $(filter x86_64,$(1)),check_modelled check_models)
test-emulated: $(call needs,test)
	$(call configure,$(BUILD),-DEXINT_TESTS=ON)
	$(call compile,$(BUILD),$(call emulated_targets,$(host)))
	$(call configure,build/$(other),-DEXINT_TESTS=ON $(cross))
	$(call compile,build/$(other),$(call emulated_targets,$(other)))
	EXINT_CLI=$(BUILD)/exint $(PYTHON) -m pytest tests/emulated $(ARGS)

# The other compiler.
test-clang:
	$(call configure,build/clang,-DCMAKE_C_COMPILER=clang -DEXINT_TESTS=ON)
	$(call compile,build/clang)
	cd build/clang && ctest --output-on-failure -j $(JOBS)

# Each way to install, tried outside the checkout. It needs clang, pkg-config and a package index.
test-install: $(call needs,install) surface
	EXINT_CLI=$(BUILD)/exint $(PYTHON) -m pytest tests/install $(ARGS)

# A manylinux_2_28 wheel in dist/, whose command holds Debian's libjpeg, libpng and zlib.
bundled = /usr/share/doc/libjpeg*-turbo*/copyright;/usr/share/doc/libpng-dev/copyright;/usr/share/doc/zlib1g-dev/copyright
wheel: $(call needs,platforms)
	rm -rf build/manylinux-wheel dist/*manylinux*.whl
	CMAKE_ARGS='$(CMAKE_FLAGS)' $(PYTHON) -m build --wheel --outdir build/manylinux-wheel -Cbuild-dir=build/manylinux \
	    -Ccmake.define.EXINT_BUNDLED_LICENCES='$(bundled)' \
	    -Ccmake.define.CMAKE_C_LINKER_LAUNCHER='$(python_path);-E;$(CURDIR)/tools/link_manylinux.py'
	PATH=$(call tool,):$$PATH $(PYTHON) -m auditwheel repair --plat manylinux_2_28_$(host) --only-plat \
	    --wheel-dir dist build/manylinux-wheel/*.whl

test-wheel: wheel
	$(call configure,$(BUILD))
	$(call compile,$(BUILD),exint_cli)
	EXINT_CLI=$(BUILD)/exint $(PYTHON) -m pytest tests/platforms/test_wheel.py $(ARGS)

# Windows, cross-built and run under Wine, on x86-64. It needs clang, lld, MinGW-w64 and Wine. With micromamba, it also
# fetches a Python for Windows, and builds and runs the extension.
windows_python = $(if $(shell command -v micromamba),build/windows-python)
for_windows = -DCMAKE_TOOLCHAIN_FILE=cmake/windows.cmake --no-warn-unused-cli $(if $(windows_python),-DEXINT_PYTHON=ON \
    -DEXINT_PYTHON_HEADERS=$(abspath $(windows_python))/include -DEXINT_PACKAGE=$(abspath build/windows))
test-windows: export WINEPREFIX = $(abspath build/wine)
test-windows: export WINEDEBUG = -all
test-windows: export LC_ALL = C.UTF-8
test-windows: $(call needs,test) $(windows_python)
	$(call configure,$(BUILD))
	$(call compile,$(BUILD),exint_cli)
	$(call configure,build/windows,-DEXINT_TESTS=ON $(for_windows))
	$(call compile,build/windows)
	wine wineboot --init
	cd build/windows && ctest --output-on-failure -j $(JOBS) $(CTEST_FLAGS)
	EXINT_CLI=$(BUILD)/exint $(PYTHON) -m pytest tests/platforms/test_windows.py $(ARGS)

# A Python for Windows, with the NumPy that has been tried under Wine 8.
build/windows-python: | $(call needs,test)
	rm -rf $@-partial
	CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --platform win-64 --override-channels --channel conda-forge \
	    --prefix $(abspath $@-partial) python=3.11
	$(PYTHON) -m pip install --quiet --no-compile --only-binary=:all: --platform win_amd64 --python-version 3.11 \
	    --target $@-partial/Lib/site-packages numpy==1.26.4
	mv $@-partial $@

# macOS on Apple silicon: the libraries, programs, tests and extension are compiled and linked. It needs clang and lld.
ask_python = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("$(1)"))')
check-macos: $(call needs,platforms)
	$(call configure,build/macos,-DCMAKE_TOOLCHAIN_FILE=cmake/macos.cmake --no-warn-unused-cli -DEXINT_TESTS=ON \
	    -DEXINT_ZIG=$(call ask_python,platlib)/ziglang -DEXINT_PYTHON=ON \
	    -DEXINT_PYTHON_HEADERS=$(call ask_python,include) -DEXINT_PACKAGE=$(abspath build/macos))
	$(call compile,build/macos)

# What is public, against tests/surface.txt.
surface record-surface: $(call needs,install) all
	$(PYTHON) -m tools.surface $(BUILD) $(if $(filter record-surface,$@),--record)

test-frameworks: $(call needs,frameworks) build/applications/installed python
	$(call compile,$(BUILD),exint_cli)
	EXINT_CLI=$(BUILD)/exint $(PYTHON) -m pytest tests/frameworks $(ARGS)

build/applications/installed: requirements/applications.txt | $(call needs,frameworks)
	rm -rf $(@D) && $(PYTHON) -m pip install --quiet --no-compile --no-deps --target $(@D) -r $<
	touch $@

lint: $(call needs,lint)
	$(if $(c_files),@$(call tool,clang-format) --dry-run -Werror $(c_files))
	$(if $(python_files),@$(call tool,ruff) format --check $(python_files))
	$(if $(python_files),@$(call tool,ruff) check $(python_files))
	$(if $(python_files),$(PYTHON) -m mypy)
	$(PYTHON) tools/check_layers.py
	$(call configure,build/lint,$(with_python) -DEXINT_TESTS=ON -DCMAKE_BUILD_TYPE=Debug)
	@$(PYTHON) tools/tidy.py $(call tool,clang-tidy) build/lint $(filter %.c,$(FILES))

format: $(call needs,lint)
	$(if $(c_files),@$(call tool,clang-format) -i $(c_files))
	$(if $(python_files),@$(call tool,ruff) check --quiet --fix-only $(python_files))
	$(if $(python_files),@$(call tool,ruff) format $(python_files))

# The C tests, and the command line on real and bad files. SANITIZERS=thread looks for races.
SANITIZERS ?= address,undefined
comma := ,
sanitized = build/$(subst $(comma),-,$(SANITIZERS))
sanitize: $(call needs,test) python
	$(call configure,$(sanitized),-DEXINT_TESTS=ON -DEXINT_SANITIZE=$(SANITIZERS))
	$(call compile,$(sanitized))
	cd $(sanitized) && ctest --output-on-failure -j $(JOBS) $(CTEST_FLAGS)
	EXINT_CLI=$(sanitized)/exint $(PYTHON) -m pytest tests/python/test_cli*.py tests/python/test_everyday_files.py $(ARGS)

# A short, seeded run of each fuzzer, or with ARGS=--minutes=20 a long one. It needs clang and its libFuzzer.
fuzz: $(call needs,test) python
	CC=clang $(call configure,build/fuzz,-DEXINT_FUZZ=ON -DEXINT_SANITIZE=address$(comma)undefined)
	$(call compile,build/fuzz,fuzzers)
	$(call compile,$(BUILD),exint_cli)
	EXINT_CLI=$(BUILD)/exint PYTHONPATH=python $(PYTHON) tests/fuzz/run.py build/fuzz --jobs=$(JOBS) $(ARGS)

# The GPU library, which needs nvcc. See docs/gpu.md.
cuda:
	$(call configure,$(BUILD),-DEXINT_CUDA=ON -DEXINT_TESTS=ON)
	$(call compile,$(BUILD),exint_cli exint_cuda $(CUDA_TARGETS))

# Counts the hot instructions in the GPU's machine code. It needs no GPU.
disassembler = build/disassembler/nvidia/cu13/bin
gpu-count: cuda $(disassembler)
	PATH=$(abspath $(disassembler)):$$PATH $(PYTHON) bench/gpu/count_instructions.py $(BUILD)/libexint_cuda.so

$(disassembler): | $(call needs,test)
	$(PYTHON) -m pip install --quiet --no-deps --target build/disassembler -r requirements/disassembler.txt

# Installs nothing: the Python tests run if this interpreter has their packages.
at_hand = $(if $(call needs,test),$(firstword $(wildcard $(PYTHON)) python3),$(PYTHON))
LOG ?= $(BUILD)/gpu-check/log.txt
gpu-check:
	$(MAKE) cuda CMAKE_FLAGS='$(CMAKE_FLAGS) -DEXINT_BENCH_PYTHON=$(at_hand)' \
	    CUDA_TARGETS='check_gpu check_kernels test_tensors gpu_benchmarks'
	tools/gpu_check.sh $(BUILD) $(at_hand) $(LOG) $(STAGES)

# The GPU's kernels on a model of the device: from C and the command line under the sanitizers, and from Python.
CUTLASS ?= build/cutlass/cutlass_library/source/include
with_model = -DEXINT_TESTS=ON -DEXINT_CUDA_MODEL=ON
on_model = EXINT_CLI=$(1)/exint EXINT_CUDA_LIBRARY=$(abspath $(1))/libexint_cuda_model.so
test-gpu-model: $(call needs,test) $(CUTLASS) python
	$(call configure,$(sanitized),$(with_model) -DEXINT_SANITIZE=$(SANITIZERS) -DEXINT_CUTLASS=$(abspath $(CUTLASS)))
	$(call compile,$(sanitized),exint_cli gpu_tests)
	cd $(sanitized) && ctest --output-on-failure -j $(JOBS) -C gpu_model -R gpu_model
	$(call on_model,$(sanitized)) $(PYTHON) -m pytest tests/python/test_gpu_*.py -k test_cli $(ARGS)
	$(call configure,$(BUILD),$(with_model))
	$(call compile,$(BUILD),exint_cli exint_cuda_model)
	$(call on_model,$(BUILD)) $(PYTHON) -m pytest tests/python/test_gpu_*.py -k 'not test_cli' $(ARGS)

$(CUTLASS): | $(call needs,test)
	$(PYTHON) -m pip install --quiet --no-deps --target build/cutlass -r requirements/cutlass.txt

# The lines of src/ that the C and Python tests reach, less the kernels of the GPU and of other processors. The
# instrumented extension goes into a copy of the package.
covered = build/coverage
with_coverage = -DCMAKE_BUILD_TYPE=Coverage -DEXINT_PACKAGE=$(covered)/python/exint
covered_tests = $(PYTHON) -m pytest -o 'pythonpath=$(covered)/python . tests/python'
coverage: $(call needs,coverage)
	rm -rf $(covered)/python && mkdir -p $(covered) && cp -r python $(covered) && rm -f $(covered)/python/exint/*.so
	$(call configure,$(covered),$(with_python) $(with_model) $(with_coverage))
	$(call compile,$(covered),all gpu_tests)
	find $(covered) -name '*.gcda' -delete
	cd $(covered) && ctest --output-on-failure -j $(JOBS) -C gpu_model
	EXINT_CLI=$(covered)/exint $(covered_tests) $(ARGS)
	$(call on_model,$(covered)) $(covered_tests) tests/python/test_gpu_*.py
	$(PYTHON) tools/line_coverage.py $(covered)

# What takes too long for CI.
test-full: $(call needs,frameworks) coverage
	EXINT_EMULATED_CASES=1000 $(MAKE) test-emulated
	$(MAKE) python
	$(PYTHON) -m pytest tests/full $(ARGS)
	$(MAKE) fuzz ARGS=--minutes=20

bench: $(call needs,frameworks) python
	$(call compile,$(BUILD),all exint_peak)
	PYTHONPATH=python $(PYTHON) -m bench --build $(BUILD) $(ARGS)

bench-operators: $(call needs,frameworks) python
	$(call compile,$(BUILD),exint_peak)
	PYTHONPATH=python $(PYTHON) -m bench.operators --build $(BUILD) $(ARGS)

bench-sweep: $(call needs,bench) python
	PYTHONPATH=python $(PYTHON) -m bench.sweep $(ARGS)

bench-quantizer: $(call needs,bench) python
	$(call compile,$(BUILD),exint_cli)
	PYTHONPATH=python $(PYTHON) -m bench.quantizer --build $(BUILD) $(ARGS)

# A model of many threads' speed over one's, from how the work is cut. It needs one core and no packages.
SHARED ?= $(or $(EXINT_SHARED),../shared)
bench-scaling: $(BUILD)/resnet50.onnx
	$(call configure,$(BUILD))
	$(call compile,$(BUILD),exint_scaling)
	$(BUILD)/scaling $(ARGS) $< $(wildcard $(SHARED)/models/quantized/mobilenetv2-12-int8.onnx)

$(BUILD)/resnet50.onnx: bench/gpu/resnet50.py
	mkdir -p $(BUILD) && python3 $< $@ $(BUILD)/resnet50-input.pb

bench-training: $(call needs,frameworks) python
	PYTHONPATH=python $(PYTHON) -m bench.training $(ARGS)

clean:
	rm -rf build python/exint/*.so

$(VENV)/bin/python:
	python3 -m venv $(VENV)

$(VENV)/%.installed: $(wildcard requirements/*.txt) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --no-compile -r requirements/$*.txt
	touch $@
