"""Each op against results that were written elsewhere."""
