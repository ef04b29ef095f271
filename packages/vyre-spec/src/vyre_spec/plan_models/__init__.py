"""The models of a plan. `vyre_spec.plans` exports them, with their validator and executor."""
