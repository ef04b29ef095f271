"""The subcommands of `vyre-conform`. Each has `configure_parser(parser)` and `main(options)`."""
