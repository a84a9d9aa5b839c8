# `make lint` runs every linter; `make format` lays out the C.

LINT_DIRECTORIES := $(wildcard .ci examples scripts src tests)
lint_files = $(sort $(shell find $(LINT_DIRECTORIES) -name node_modules -prune -o -type f $(1)))
C_FILES = $(call lint_files,-name '*.[ch]' -print)
SHELL_FILES = $(call lint_files,-exec grep -lIE '^.!/bin/(ba)?sh' {} +)
TYPED_PYTHON_FILES = $(call lint_files,-name '*.py' -not -path 'tests/*' -print)
TIDY_TARGETS := $(addprefix lint-tidy/,$(filter %.c,$(C_FILES)))

.PHONY: lint lint-format lint-shell lint-python format $(TIDY_TARGETS)
lint: lint-format lint-shell lint-python $(TIDY_TARGETS)

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck --external-sources $(SHELL_FILES)

lint-python:
	flake8
	$(if $(TYPED_PYTHON_FILES),mypy --strict --ignore-missing-imports $(TYPED_PYTHON_FILES))

# One target for each file, so that make -j runs them side by side.
$(TIDY_TARGETS): lint-tidy/%: $(BUILD)/migrations.inc
	clang-tidy --quiet $* -- $(ALL_CPPFLAGS) $(ALL_CFLAGS) -fno-caret-diagnostics

format:
	clang-format -i $(C_FILES)
