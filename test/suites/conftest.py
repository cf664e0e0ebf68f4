pytest_plugins = ["testbed.selection", "testbed.fixtures", "testbed.strictness"]
