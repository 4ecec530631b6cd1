"""A sandbox's volumes: their quotas, their owners and their backups."""
