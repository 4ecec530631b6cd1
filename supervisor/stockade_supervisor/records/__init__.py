"""What the supervisor knows of each sandbox, whichever backend holds it."""
