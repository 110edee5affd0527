"""Managing tokens, what a worker may do, and recording who has changed what."""
