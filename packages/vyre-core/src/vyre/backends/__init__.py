"""The implementations of `Device`. Each subpackage alone imports its driver."""
