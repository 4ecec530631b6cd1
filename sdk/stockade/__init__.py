"""Run AI agents and their commands safely on your own Docker host."""
