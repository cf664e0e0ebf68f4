"""What the suites in test/suites run on, and the program behind test/run. See docs/testing.md."""
