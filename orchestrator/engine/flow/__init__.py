"""How tracks move: flows, joins, loops, compensation and termination."""
