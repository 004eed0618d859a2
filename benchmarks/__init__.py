"""Each public call beside its fastest peer. Run `make bench`; docs/speed.md gives the method."""
