# `make trial-export` moves TRIAL_MESSAGES out of the real plugin, and reports time and memory.

TRIAL_MESSAGES ?= 400000

.PHONY: trial-export
trial-export: all $(BUILD)/load
	DELAYD_BUILD=$(BUILD) PYTHONPATH=tests /usr/bin/python3 -m bench.leave_plugin $(TRIAL_MESSAGES)
