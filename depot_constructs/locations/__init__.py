"""The places in which a dataset can live."""
