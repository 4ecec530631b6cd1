"""The entry point that Pulumi.yaml names."""

from stockade_infra.program import main

main()
