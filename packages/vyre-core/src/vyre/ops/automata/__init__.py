"""The DFA engine behind literals, regexes, globs, detectors and the tokenizer.

The host builds the transition tables. The device splits a text into segments, computes the entry
state of each segment, and then runs the DFA over all segments in parallel.
"""
