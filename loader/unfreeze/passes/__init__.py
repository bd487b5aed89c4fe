"""Rewrites from a graph to a graph, one in each module."""
