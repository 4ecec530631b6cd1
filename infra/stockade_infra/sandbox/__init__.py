"""What the Sandbox component is made of: its preparation, images, claim and resources."""
