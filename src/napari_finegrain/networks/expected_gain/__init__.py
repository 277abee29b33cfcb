"""Networks that forecast what a further scan would gain."""
