pytest_plugins = ["testbed.selection", "testbed.fixtures", "testbed.source_builds", "testbed.strictness"]
