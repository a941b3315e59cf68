# make demo | test | test-cuda | install | package | deb | bench | model.  See docs/operations.md.

PG_CONFIG ?= pg_config
VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" pg_enn.control)
PG_MAJOR := $(shell $(PG_CONFIG) --version 2>/dev/null | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
FEATURES := pg$(PG_MAJOR)$(if $(filter 1,$(CUDA)),$(shell echo ,cuda))
CARGO_FLAGS := --release --locked --features $(FEATURES)

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
NAME := pg_enn-$(VERSION)-pg$(PG_MAJOR)-$(shell uname -m)$(if $(filter 1,$(CUDA)),-cuda)
# What gets installed, laid out as in the package.
STAGE := $(TARGET)/package/$(NAME)

export PG_CONFIG
export PGRX_PG_CONFIG_PATH := $(shell $(PG_CONFIG) --bindir 2>/dev/null)/pg_config
export ENN_BACKBONE := $(abspath $(or $(ENN_BACKBONE),$(TARGET)/backbone))
export ENN_STAGE := $(STAGE)

.DELETE_ON_ERROR:
.PHONY: all install package deb portable gpu-bundle run-gpu-bundle stage backbone setup lint freeze clean
.PHONY: demo test test-cuda bench model run-demo run-test run-bench run-model

all: stage

install: stage
	DESTDIR="$(DESTDIR)" "$(STAGE)/install"

portable: stage
	+scripts/portable
	scripts/licences $(FEATURES) >"$(STAGE)/THIRD_PARTY"

deb: portable
	scripts/deb $(VERSION) $(PG_MAJOR)

package: portable
	tar -C "$(TARGET)/package" --owner=0 --group=0 -czf "$(STAGE).tar.gz" $(NAME)
	@echo "$(STAGE).tar.gz"

gpu-bundle:
	$(MAKE) --no-print-directory run-$@ CUDA=1

run-gpu-bundle: ALSO_BUILD := --test model --test pg
run-gpu-bundle: stage
	scripts/gpu-bundle $(CARGO_FLAGS)

stage: $(STAGE)/pg_enn.so backbone
	scripts/stage $(VERSION) $(PG_MAJOR)

# A real file, so that `make && sudo make install` does not need Rust as root.
$(STAGE)/pg_enn.so: Cargo.toml Cargo.lock build.rs $(shell find src -type f)
	$(if $(filter 15 16 17 18,$(PG_MAJOR)),,$(error PG_CONFIG=$(PG_CONFIG) is not PostgreSQL 15 to 18))
	cargo build $(CARGO_FLAGS) --lib $(ALSO_BUILD)
	install -D "$(TARGET)/release/libpg_enn.so" "$@"

backbone:
	scripts/backbone $(if $(filter $(TARGET)/backbone,$(ENN_BACKBONE)),fetch,check)

setup:
	scripts/setup

# The set-up may install PostgreSQL, so the rest is left to a make that starts after it.
demo test bench model: setup
	$(MAKE) --no-print-directory run-$@

test-cuda: setup
	scripts/test-cuda

run-demo: stage
	scripts/server run psql -X -v ON_ERROR_STOP=1 -P pager=off -f demo/demo.sql

# Built in one go with the tests, the library is compiled once.
run-test: ALSO_BUILD := $(or $(SUITE),--tests)
run-test: stage
	scripts/server run cargo test $(CARGO_FLAGS) $(SUITE) -- $(TESTS)

run-bench: stage
	bench/run "$(BENCH)"

run-model: stage
	models/recipe/run

lint:
	cargo fmt --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo clippy --release --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --release --locked --no-deps --document-private-items

# At a release: keep its script, from which the tests will check every later upgrade. The scripts that
# lead to it are kept with their included files written out.
freeze: stage
	install -D -m 644 "$(STAGE)/extension/pg_enn--$(VERSION).sql" sql/released/pg_enn--$(VERSION).sql
	cp "$(STAGE)"/extension/pg_enn--*--$(VERSION).sql sql/upgrade

clean:
	cargo clean
