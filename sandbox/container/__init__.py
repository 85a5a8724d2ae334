"""Boxes that are containers, through Docker or Podman."""
