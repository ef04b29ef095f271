"""The compiler: target-independent `passes`, semantic `lowering`, and a package per target."""
