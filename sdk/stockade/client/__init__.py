"""How a caller reaches a supervisor: the transport, and one typed function for each route."""
