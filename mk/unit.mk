# Each tests/unit/test_*.c is a program of its own.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(BUILD)/obj/tests/unit/test_%,$(call objects_in,tests/unit))

.PHONY: unit
.SECONDARY: $(call objects_in,tests/unit)
unit: $(UNIT_TESTS)
	@status=0; for test in $^; do $$test || status=1; done; exit $$status

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $$($(PKG_CONFIG) --libs check)
