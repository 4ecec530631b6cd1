approval_ttl: 36500d
retention:
  age: 36500d
