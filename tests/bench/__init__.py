"""The benchmark, and the load generator that the system tests share with it."""
