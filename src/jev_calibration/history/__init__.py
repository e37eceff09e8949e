"""What came before: the lock, a baseline from a file or from git, and changes to a contract."""
