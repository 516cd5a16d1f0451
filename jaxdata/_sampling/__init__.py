"""From a step number to rows: the orders, and the samplers that choose among them."""
