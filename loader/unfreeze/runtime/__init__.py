"""Planning and running a graph."""
