"""The `Device` interface, and everything above it that does not depend on a driver.

A signal handler can raise an exception between any two statements, so this package and every
`Device` follow three rules. A change of state takes effect in one assignment or `append`. Work that
takes several steps can be restarted, or uses objects that can be abandoned. Finalizers and
callbacks are functions implemented in C, because Python discards an exception raised inside one.
"""
