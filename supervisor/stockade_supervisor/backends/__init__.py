"""The places where commands and sandboxes run. `base` says what the rest of the supervisor may ask of them."""
