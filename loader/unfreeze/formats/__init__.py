"""Bytes become a graph, and a graph becomes bytes."""
