"""The local AWS: ministack, with the parts that Depot needs replaced."""
