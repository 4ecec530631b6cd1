"""The rules that turn what a command may run into a verdict: the built-in ones and policy.yaml's."""
