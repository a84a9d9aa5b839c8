# `make load` builds the load generator. `make bench` runs the benchmark, with the options in
# BENCH: `make bench BENCH=--help` lists them.

LOAD_OBJECTS := $(call objects_in,tests/bench/generator)

.PHONY: load bench
load: $(BUILD)/load

bench: all load
	$(if $(SANITIZE),$(error the benchmark needs the optimised build: leave out SANITIZE))
	DELAYD_BUILD=$(BUILD) PYTHONPATH=tests /usr/bin/python3 -m bench $(BENCH)

$(BUILD)/load: $(LOAD_OBJECTS) $(ARCHIVE)
	$(LINK)

-include $(LOAD_OBJECTS:.o=.d)
