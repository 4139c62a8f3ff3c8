# A thin front for CMake. Each target first installs what it is missing; see scripts/.
export NILAS_TOOLS ?= $(CURDIR)/build/tools
VENV := $(NILAS_TOOLS)/venv/bin
FUZZ_SECONDS ?= 300
PREFIX ?= /usr/local

PARALLEL := -n auto --maxprocesses 8 --dist worksteal
# The end-to-end tests in which threads meet.
THREADED_TESTS ?= tests/e2e/test_server_stress.py tests/e2e/test_server_history.py tests/e2e/test_rest.py \
	tests/e2e/test_remote.py::test_lost_replies_and_repeated_requests_commit_once \
	tests/e2e/test_remote.py::test_a_follower_is_woken_and_does_not_poll \
	tests/e2e/test_s3_round_trips.py::test_a_folder_of_every_kind_loads_in_order
# Those that also run with the catalog in PostgreSQL.
CATALOG_TESTS ?= $(patsubst %,tests/e2e/test_%.py,history once protect table_merge row_merge merge_corners merge_engines \
	merge_model merge_laws upkeep maintain maintain_races erase)
# With NILAS_WERROR set, a folder that exists is configured again, so that the setting reaches it.
CONFIGURE := $(if $(NILAS_WERROR),packages) | packages

.PHONY: all everything demo test test-c test-e2e test-asan test-tsan test-jvm test-postgres test-feeds test-team test-clouds test-arm test-graph-newest test-package coverage lint format \
	bench fuzz install deb wheel clean packages peers
.NOTPARALLEL:

all: build/build.ninja
	@ninja -C build

everything: all
	@scripts/packages.sh test
	@ninja -C build everything

packages:
	@scripts/packages.sh build

peers:
	@scripts/packages.sh test
	@scripts/tools.sh venv seaweedfs axe
	@scripts/tools.sh falkordb || echo "The graph tests will be skipped."

build/build.ninja: $(CONFIGURE)
	cmake -S . -B build -G Ninja $(CMAKE_FLAGS)

build/asan/build.ninja: $(CONFIGURE)
	cmake -S . -B build/asan -G Ninja -DNILAS_SANITIZE=ON

build/tsan/build.ninja: $(CONFIGURE)
	cmake -S . -B build/tsan -G Ninja -DNILAS_SANITIZE_THREADS=ON

build/coverage/build.ninja: $(CONFIGURE)
	cmake -S . -B build/coverage -G Ninja -DNILAS_COVERAGE=ON

build/fuzz/build.ninja: $(CONFIGURE)
	@scripts/packages.sh fuzz
	CC=clang CXX=clang++ cmake -S . -B build/fuzz -G Ninja -DNILAS_FUZZ=ON

build/arm/build.ninja: $(CONFIGURE)
	@scripts/packages.sh arm
	@scripts/tools.sh arm
	cmake -S . -B build/arm -G Ninja -DCMAKE_TOOLCHAIN_FILE=cmake/arm.cmake

demo: all
	@[ -n "$$FALKORDB_URL" ] || scripts/tools.sh falkordb
	@PATH="$(CURDIR)/build:$$PATH" examples/demo.sh

test: test-c test-e2e

test-c: all build/asan/build.ninja
	@scripts/packages.sh test
	ninja -C build c_tests
	ninja -C build/asan c_tests
	ctest --test-dir build -j $$(nproc) --output-on-failure
	ctest --test-dir build/asan -j $$(nproc) --output-on-failure

test-e2e: all peers
	$(VENV)/pytest -q $(PARALLEL) $(PYTEST_FLAGS)

test-asan: build/asan/build.ninja peers
	ninja -C build/asan
	scripts/sanitize.sh asan -q $(PARALLEL) --ignore tests/e2e/test_web_page.py $(PYTEST_FLAGS)
	@scripts/packages.sh postgres
	scripts/sanitize.sh asan -q tests/postgres/test_servers.py -k 'next_request or round_trips'

test-tsan: build/tsan/build.ninja peers
	ninja -C build/tsan nilas c_tests
	ctest --test-dir build/tsan -j $$(nproc) --output-on-failure -L threads
	scripts/sanitize.sh tsan -q $(PARALLEL) $(THREADED_TESTS) $(PYTEST_FLAGS)

coverage: build/coverage/build.ninja peers
	ninja -C build/coverage all c_tests
	find build/coverage -name '*.gcda' -delete
	ctest --test-dir build/coverage -j $$(nproc) --output-on-failure
	NILAS_BUILD=build/coverage $(VENV)/pytest -q $(PARALLEL) $(PYTEST_FLAGS)
	@$(VENV)/python scripts/coverage.py build/coverage

test-jvm: all
	@scripts/packages.sh postgres
	@scripts/tools.sh venv falkordb seaweedfs spark kit nessie spark3 flink clickhouse dbt
	$(VENV)/pytest -q --java tests/jvm tests/e2e $(PYTEST_FLAGS)

test-postgres: all peers
	@scripts/packages.sh postgres
	$(VENV)/pytest -q $(PARALLEL) --postgres tests/postgres $(CATALOG_TESTS) $(PYTEST_FLAGS)

test-feeds: all
	@scripts/packages.sh feeds
	@scripts/tools.sh venv falkordb debezium kafka
	$(VENV)/pytest -q tests/feeds $(PYTEST_FLAGS)

test-team: all
	@scripts/tools.sh venv spark minio oidc
	$(VENV)/pytest -q tests/team $(PYTEST_FLAGS)

test-clouds: all
	@scripts/tools.sh venv falkordb seaweedfs minio azurite
	$(VENV)/pytest -q --minio tests/clouds tests/e2e/test_s3.py $(PYTEST_FLAGS)

test-arm: all build/arm/build.ninja
	@scripts/tools.sh arm qemu venv
	ninja -C build/arm all c_tests
	ctest --test-dir build/arm -j $$(nproc) --output-on-failure
	$(VENV)/pytest -q tests/arm $(PYTEST_FLAGS)

test-graph-newest: all
	@scripts/tools.sh venv falkordb_newest
	NILAS_FALKORDB=newest $(VENV)/pytest -q $(PARALLEL) tests/e2e/test_graph_*.py $(PYTEST_FLAGS)

test-package: deb wheel
	@scripts/tools.sh falkordb
	$(VENV)/pytest -q tests/package $(PYTEST_FLAGS)

install: all
	cmake --install build --prefix $(PREFIX)
	@[ -n "$(DESTDIR)" ] || [ "$$(id -u)" != 0 ] || ldconfig

deb: all
	@scripts/packages.sh test
	cpack --config build/CPackConfig.cmake

# auditwheel copies the libraries that the wheel links into it.
wheel: packages
	@scripts/packages.sh test
	@scripts/tools.sh venv
	rm -f build/wheel/*.whl build/dist/*.whl
	$(VENV)/python -m build --wheel -Cbuild-dir=build/wheel -o build/wheel .
	PATH="$(VENV):$$PATH" auditwheel repair -w build/dist build/wheel/*.whl

lint: all
	@scripts/lint.sh

format:
	@scripts/lint.sh --fix

bench: all
	@scripts/packages.sh bench
	@scripts/tools.sh venv falkordb doltlite ducklake tpchgen seaweedfs
	$(VENV)/python bench/run.py $(BENCH_FLAGS) $(BENCH)

fuzz: all build/fuzz/build.ninja
	@scripts/fuzz.sh $(FUZZ_SECONDS) $(FUZZ)

# Keeps the fetched tools.
clean:
	[ ! -d build ] || find build -mindepth 1 -maxdepth 1 ! -name tools -exec rm -rf {} +
