"""One module per command. Each defines `add_parser(subparsers)`, and imports heavy modules only in its handler."""
