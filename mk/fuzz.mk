# `make fuzz` runs each tests/fuzz/fuzz_*.c under libFuzzer, ASan and UBSan for FUZZ_SECONDS.
# `make fuzz FUZZ_TARGETS=batch` runs one. What a run learns is kept in build/fuzz/corpus for the
# next, and an input that fails is left in build/fuzz; pass it to the target's program to repeat it.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 20
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))

.PHONY: fuzz fuzz-run
.SECONDARY: $(call objects_in,tests/fuzz)
fuzz:
	@$(MAKE) --no-print-directory fuzz-run SANITIZE=1 BUILD=build/fuzz CC=$(FUZZ_CC) \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'

fuzz-run: $(FUZZ_TARGETS:%=fuzz-run-%)

fuzz-run-%: $(BUILD)/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=tests/fuzz/words.dict \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) \
		2> $(BUILD)/$*.log || { tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/$*.log)"

.PRECIOUS: $(BUILD)/fuzz_%
$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(call objects_in,src/core) \
		$(BUILD)/obj/src/amqp/codec.o
	$(LINK) -fsanitize=fuzzer
