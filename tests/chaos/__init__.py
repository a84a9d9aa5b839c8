"""What the scenarios in tests/system/test_chaos_*.py share, and `make chaos`, which runs them."""
