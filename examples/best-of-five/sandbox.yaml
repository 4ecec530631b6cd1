ttl: 20m
egress:
  allow: [pypi.org, files.pythonhosted.org]
