# `make load` builds the load generator.

LOAD_OBJECTS := $(call objects_in,tests/bench/generator)

.PHONY: load
load: $(BUILD)/load

$(BUILD)/load: $(LOAD_OBJECTS) $(BUILD)/obj/src/core/alloc.o $(BUILD)/obj/src/runtime/clock.o
	$(LINK)

-include $(LOAD_OBJECTS:.o=.d)
