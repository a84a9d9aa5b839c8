# `make clients` runs each program in examples/ against private servers and the daemon.
# It needs `scripts/install-packages servers test clients`, and Node.js with npm.

.PHONY: clients
clients: all examples/node/node_modules
	DELAYD_BUILD=$(BUILD) /usr/bin/python3 -m pytest tests/clients

examples/node/node_modules: examples/node/package-lock.json
	cd examples/node && npm ci --ignore-scripts --no-audit --no-fund
