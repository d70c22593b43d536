"""Counts, parameters and structure searches: arrays in, arcs and CPDs out."""
