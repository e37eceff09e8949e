"""Routes support tickets with Jev."""
