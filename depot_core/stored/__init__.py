"""Everything that Depot stores, and that a later release must therefore still read."""
