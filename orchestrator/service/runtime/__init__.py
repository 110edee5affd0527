"""How any work is done: transactions, dispatch, the order of triggers, failures, timers and the sweep."""
