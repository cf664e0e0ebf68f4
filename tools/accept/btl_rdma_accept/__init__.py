"""The acceptance run. It needs only Python 3.9 and its standard library."""
