"""The transactions, one module each. They say what to wake afterwards, and do not know how that is done."""
