# `make chaos` runs every fault scenario at full size and prints the table of docs/failures.md.
# CHAOS holds arguments for pytest: `make chaos CHAOS='-k standby'`.

.PHONY: chaos
chaos: all load
	$(if $(SANITIZE),$(error the chaos run needs the optimised build: leave out SANITIZE))
	DELAYD_BUILD=$(BUILD) PYTHONPATH=tests /usr/bin/python3 -m chaos $(CHAOS)
